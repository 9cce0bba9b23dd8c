//! The pod templates in one custom object.

use std::borrow::Cow;
use std::ops::ControlFlow;

use serde_json::value::RawValue;

use super::template_path::{Found, JsonObject};
use super::{CustomKind, OperatorChanges, TemplatePath, late_selector};
use crate::api::{Labels, Pod, TemplateSource, object};

/// Each takes as long to judge as a pod. Real objects have a few, and a large Argo workflow a hundred.
pub const MAX_TEMPLATES: usize = 256;
/// Inherited fields are copied into each template, so together they can be larger than the object.
const MAX_TOTAL_BYTES: usize = 8 << 20;

/// One template, still as JSON.
#[derive(Debug)]
pub struct PodTemplate<'a> {
    /// Tells it from the object's other templates. It is `spec_path`, unless its placement is inherited.
    pub path: String,
    /// Where its tolerations and selectors are, such as `spec.workers[1].template.spec`.
    pub spec_path: String,
    pub labels: Option<&'a RawValue>,
    pub spec: Cow<'a, str>,
    /// How many pods are made from it.
    pub replicas: u32,
    pub changes: OperatorChanges,
    pub unknown_part: Option<UnknownPart>,
}

/// What the scheduler needs to know of a template's pods, and the template does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownPart {
    /// Spark works out requests from fields and settings of its own.
    SparkResources,
    /// The operator makes a pod for each node that it picks.
    Nodes,
    /// The operator merges it with a runtime or with its own settings.
    OperatorSettings,
}

impl PodTemplate<'_> {
    /// The template as admission reads it.
    pub fn pod(&self) -> serde_json::Result<Pod<'_>> {
        let labels =
            self.labels.map_or(Ok(Labels::default()), |json| serde_json::from_str(json.get()));
        Ok(Pod::new(labels?, object(&mut serde_json::Deserializer::from_str(&self.spec))?))
    }

    pub fn source(&self) -> TemplateSource<'_> {
        TemplateSource::Custom { spec_path: &self.spec_path, changes: self.changes }
    }
}

/// What was found in an object.
#[derive(Debug, Default)]
pub struct PodTemplates<'a> {
    pub found: Vec<PodTemplate<'a>>,
    /// The first reason why there may be more.
    pub problem: Option<String>,
    /// The path of the first thing that a search took for a pod spec, and could not read as one.
    pub unreadable: Option<String>,
    total_bytes: usize,
}

impl<'a> PodTemplates<'a> {
    /// Breaks at a limit.
    pub(super) fn push(&mut self, template: PodTemplate<'a>) -> ControlFlow<()> {
        self.total_bytes += template.spec.len();
        if self.found.len() < MAX_TEMPLATES && self.total_bytes <= MAX_TOTAL_BYTES {
            self.found.push(template);
            return ControlFlow::Continue(());
        }
        self.problem.get_or_insert(format!(
            "{} is over poolguard's limit of {MAX_TEMPLATES} pod templates, or {} MiB of them, in one object",
            template.spec_path,
            MAX_TOTAL_BYTES >> 20
        ));
        ControlFlow::Break(())
    }

    /// Takes note of a label or an annotation that hands the choice of nodes to someone else.
    pub(super) fn finish(mut self, root: &JsonObject<'a, '_>) -> Self {
        if late_selector::is_marked(root) {
            self.found.iter_mut().for_each(|template| template.changes = OperatorChanges::Anything);
        }
        self
    }
}

impl CustomKind {
    /// Those of a policy's paths that lead to nothing in this object. The table's are all optional.
    pub fn unmatched_paths(&self, json: &str) -> Vec<&TemplatePath> {
        let Some(root) = self.is_from_policy.then(|| JsonObject::root(json)).flatten() else {
            return Vec::new();
        };
        self.paths()
            .filter(|path| path.walk(&root, &mut |_| ControlFlow::Break(())).is_continue())
            .collect()
    }

    /// The templates in an object of this kind.
    pub fn templates<'a>(&self, json: &'a str) -> PodTemplates<'a> {
        let mut templates = PodTemplates::default();
        let Some(root) = JsonObject::root(json) else { return templates };
        let _ = self.locations.iter().try_for_each(|location| {
            location.path.walk(&root, &mut |found| match found {
                Found::Object(object) => {
                    let is_first = templates.found.is_empty();
                    let template = location.layout.template(object, location.changes, is_first);
                    template.map_or(ControlFlow::Continue(()), |template| templates.push(template))
                }
                Found::Mismatch(problem) => {
                    templates.problem.get_or_insert(problem);
                    ControlFlow::Continue(())
                }
            })
        });
        templates.finish(&root)
    }
}
