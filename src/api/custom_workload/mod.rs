//! Custom resources whose operators make pods: which kinds there are, and where their templates are.

mod late_selector;
mod layout;
mod search;
mod table;
mod template;
mod template_path;

use std::sync::{Arc, LazyLock};

pub use late_selector::gets_a_selector_later;
use layout::PodAssembly;
pub use search::search_for_templates;
pub use template::{MAX_TEMPLATES, PodTemplate, PodTemplates, UnknownPart};
pub use template_path::{TemplatePath, TemplatePathError};

/// Whether the API group is not one of those that hold Kubernetes' own workloads. The group of a
/// CustomResourceDefinition must have a dot in it.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.')
}

/// How an operator's pods may differ from their template, in what a policy reads. Each variant
/// includes those above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperatorChanges {
    /// It adds labels, as every operator does.
    Labels,
    /// It chooses the service account of a template that names none.
    UnsetServiceAccount,
    /// It may replace the service account.
    ServiceAccount,
    /// The template is only part of the pod, or of a pod in some other namespace, or makes no pod yet.
    Anything,
}

/// A custom kind that holds pod templates, in any version.
#[derive(Debug)]
pub struct CustomKind {
    pub group: String,
    pub kind: String,
    /// As in a URL or a role.
    pub plural: String,
    locations: Vec<TemplateLocation>,
    pub is_from_policy: bool,
}

/// Where templates are in an object, and what becomes of them.
#[derive(Debug)]
struct TemplateLocation {
    path: TemplatePath,
    layout: PodAssembly,
    changes: OperatorChanges,
}

impl CustomKind {
    /// A kind that a policy lists. Each path ends at a pod template or a pod spec.
    pub fn new(group: &str, kind: &str, plural: &str, paths: Vec<TemplatePath>) -> Self {
        let location = |path| TemplateLocation {
            path,
            layout: PodAssembly::Plain,
            changes: OperatorChanges::ServiceAccount,
        };
        let locations = paths.into_iter().map(location).collect();
        Self { is_from_policy: true, ..Self::at(group, kind, plural, locations) }
    }

    fn at(group: &str, kind: &str, plural: &str, locations: Vec<TemplateLocation>) -> Self {
        Self {
            group: group.into(),
            kind: kind.into(),
            plural: plural.into(),
            locations,
            is_from_policy: false,
        }
    }

    /// Where its templates may be.
    pub fn paths(&self) -> impl Iterator<Item = &TemplatePath> {
        self.locations.iter().map(|location| &location.path)
    }
}

/// The custom kinds that are known. Cheap to clone. The default has none.
#[derive(Clone, Debug, Default)]
pub struct CustomKinds(Arc<[Arc<CustomKind>]>);

/// Rows of the built-in table cannot differ, and a policy's own differ only in what it can say of them.
impl PartialEq for CustomKinds {
    fn eq(&self, other: &Self) -> bool {
        let written = |row: &CustomKind| {
            let paths = Vec::from_iter(row.paths().map(ToString::to_string));
            ([&row.group, &row.kind, &row.plural].map(String::clone), row.is_from_policy, paths)
        };
        self.iter().map(written).eq(other.iter().map(written))
    }
}

impl CustomKinds {
    /// Those of the built-in table.
    pub fn built_in() -> Self {
        static TABLE: LazyLock<CustomKinds> =
            LazyLock::new(|| CustomKinds(table::kinds().map(Arc::new).collect()));
        TABLE.clone()
    }

    /// Those of the table and a policy's own. An own kind replaces a row of the same name, so that a
    /// policy keeps its meaning when the table grows.
    pub fn with_own(own: Vec<CustomKind>) -> Self {
        let (own, table) = (Self(own.into_iter().map(Arc::new).collect()), Self::built_in());
        let kept = table.0.iter().filter(|row| own.get(&row.group, &row.kind).is_none());
        Self(kept.chain(own.0.iter()).cloned().collect())
    }

    pub fn get(&self, group: &str, kind: &str) -> Option<&CustomKind> {
        self.iter().find(|known| known.kind == kind && known.group == group)
    }

    pub fn iter(&self) -> impl Iterator<Item = &CustomKind> {
        self.0.iter().map(Arc::as_ref)
    }
}
