//! Takes a manifest through admission as the API server would: defaults, mutation, validation.

use serde::Deserialize;
use serde_json::{Value, json};

use super::context::{Case, Form, Setting};
use super::{Caller, Verdict, WorkloadKind, defaults, messages, validate};
use crate::api::Pod;

/// What would become of a pod, or of a workload and each of its pods.
pub struct Rehearsal<'a> {
    pub verdict: Verdict,
    /// The pod as the mutating webhook gets it.
    pub created: Pod<'a>,
    /// `None` if the patch is empty.
    patched: Option<Value>,
}

impl<'a> Rehearsal<'a> {
    /// `kind` is `None` for a bare pod. Only then does the caller count.
    pub fn of(
        setting: Setting<'a>,
        caller: &Caller<'_>,
        kind: Option<WorkloadKind>,
        written: &Pod<'a>,
    ) -> serde_json::Result<Self> {
        let (created, gap) = defaults::as_created(setting.facts, kind, written);
        let mut rehearsal = Self { verdict: Verdict::default(), created, patched: None };
        if setting.policy.exempts(setting.namespace) {
            return Ok(rehearsal);
        }
        let form = kind.map_or(Form::Pod(caller), Form::Template);
        if let Ok(case) = Case::new(setting, &rehearsal.created, form) {
            rehearsal.verdict = validate::amend(&case);
        }
        if !rehearsal.verdict.patch.is_empty() {
            let mut patched = rehearsal.before();
            rehearsal.verdict.patch.apply(&mut patched)?;
            rehearsal.patched = Some(patched);
        }
        let objections = match kind {
            Some(kind) => validate::template(setting, kind, written),
            None => {
                let severity = validate::strictest(setting.policy);
                let gap = gap.map(|gap| messages::runtime_class_gap(form, &gap, severity));
                validate::new_pod(setting, caller, &rehearsal.stored()?)
                    .into_iter()
                    .chain(gap)
                    .collect()
            }
        };
        rehearsal.verdict.objections.extend(objections);
        Ok(rehearsal)
    }

    /// The pod as it would be stored.
    pub fn stored(&self) -> serde_json::Result<Pod<'_>> {
        let mut pod = self.created.clone();
        if let Some(patched) = &self.patched {
            let field = |path| patched.pointer(path).unwrap_or(&Value::Null);
            pod.spec.tolerations = Vec::deserialize(field("/spec/tolerations"))?;
            pod.spec.affinity = Option::deserialize(field("/spec/affinity"))?;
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
