//! Takes a manifest through admission as the API server would: defaults, mutation, validation.

use serde::Deserialize;
use serde_json::{Value, json};

use super::context::{Context, Origin, PodContext};
use super::{
    Severity, TemplateSource, UserInfo, Verdict, defaults, messages, modes, mutate, validate,
};
use crate::api::{Labels, OperatorChanges, Pod};

/// What would become of a pod, or of a workload and each of its pods.
pub struct DryRun<'a> {
    pub verdict: Verdict,
    /// The pod as the mutating webhook gets it.
    pub created: Pod<'a>,
    /// `None` if the patch is empty.
    patched: Option<Value>,
    /// The selector of the RuntimeClass that the patch names.
    class_selector: Labels<'static>,
}

impl<'a> DryRun<'a> {
    /// `source` is `None` for a bare pod. Only then does the user count.
    pub fn of(
        context: Context<'a>,
        user: &UserInfo<'_>,
        source: Option<TemplateSource<'_>>,
        written: &Pod<'a>,
    ) -> serde_json::Result<Self> {
        let (created, error) = defaults::as_created(context.cluster, source, written);
        let mut dry_run = Self {
            verdict: Verdict::default(),
            created,
            patched: None,
            class_selector: Labels::new(),
        };
        let is_partial =
            source.and_then(TemplateSource::operator_changes) == Some(OperatorChanges::Anything);
        let conflict = defaults::runtime_class_conflict(
            context.cluster,
            written,
            source.map_or("spec", TemplateSource::spec_path),
            if is_partial { Severity::Warn } else { Severity::Deny },
        );
        if context.policy.exempts(context.namespace) {
            dry_run.verdict.findings.extend(conflict);
            return Ok(dry_run);
        }
        let origin = source.map_or(Origin::Pod(user), Origin::Template);
        let work = &context.cluster.work;
        work.restart();
        let mutated = PodContext::new(context, &dry_run.created, origin).map(|context| {
            let (verdict, placement) = mutate::route_and_fence(&context);
            let class = placement.added_runtime_class().and_then(|given| given.class.as_ref().ok());
            (verdict, class.map(|class| class.node_selector.clone()).unwrap_or_default())
        });
        (dry_run.verdict, dry_run.class_selector) =
            mutated.ok().filter(|_| !work.has_run_out()).unwrap_or_default();
        work.restart();
        if !dry_run.verdict.patch.is_empty() {
            let mut patched = dry_run.before();
            dry_run.verdict.patch.apply(&mut patched)?;
            dry_run.patched = Some(patched);
        }
        let findings: Vec<_> = match source {
            Some(source) => validate::workload::template(context, source, written),
            None => {
                let severity = modes::strictest_severity(context.policy);
                let error = error
                    .map(|error| messages::runtime_class_lookup_failed(origin, &error, severity));
                validate::pod::created(context, user, &dry_run.stored()?)
                    .into_iter()
                    .chain(error)
                    .collect()
            }
        };
        dry_run.verdict.findings.retain(|of_mutation| !findings.contains(of_mutation));
        dry_run.verdict.findings.extend(conflict.into_iter().chain(findings));
        Ok(dry_run)
    }

    /// The pod as it would be stored.
    pub fn stored(&self) -> serde_json::Result<Pod<'_>> {
        let mut pod = self.created.clone();
        // Mutation replaces any record of whom the pod was admitted for.
        pod.metadata.annotations = None;
        if let Some(patched) = &self.patched {
            let field = |path| patched.pointer(path).unwrap_or(&Value::Null);
            pod.spec.tolerations = Vec::deserialize(field("/spec/tolerations"))?;
            pod.spec.affinity = Option::deserialize(field("/spec/affinity"))?;
            if let Some(name) = field("/spec/runtimeClassName").as_str() {
                pod.spec.runtime_class_name = name.into();
                pod.spec.node_selector.extend(self.class_selector.clone());
            }
        }
        Ok(pod)
    }

    /// The verdict, and if there is a patch, the fields that it can touch before and after.
    pub fn finish(mut self) -> (Verdict, Option<(Value, Value)>) {
        let change = self.patched.take().map(|patched| (self.before(), patched));
        (self.verdict, change)
    }

    fn before(&self) -> Value {
        let spec = &self.created.spec;
        match &spec.affinity {
            Some(affinity) => {
                json!({"spec": {"tolerations": spec.tolerations, "affinity": affinity}})
            }
            None => json!({"spec": {"tolerations": spec.tolerations}}),
        }
    }
}
