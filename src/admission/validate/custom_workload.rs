//! Validates each pod template of a custom workload. Every pod is judged again when it is created, so
//! whatever is unreadable or uncertain here is let through.

use std::cell::LazyCell;
use std::cmp::Reverse;

use itertools::Itertools;

use super::{operator, workload};
use crate::admission::context::Context;
use crate::admission::modes::strictest_severity;
use crate::admission::{CustomWorkload, Finding, Reason, Severity};
use crate::api::{OperatorChanges, Pod, PodTemplates, Text, peek};

/// Keeps the answer short enough to read.
const MAX_FINDINGS: usize = 16;
/// Only a template that is denied is compared with each of the old ones, and only this many are.
const MAX_COMPARED: usize = 16;

pub fn written(context: Context<'_>, workload: &CustomWorkload<'_>) -> Vec<Finding> {
    let Some(kind) = context.policy.workloads.get(&workload.group, &workload.kind) else {
        return Vec::new();
    };
    let deleted_at = peek::<Text<'_>>(workload.json.as_bytes(), "metadata.deletionTimestamp");
    if workload.old_json.is_some() && deleted_at.is_ok_and(|time| !time.is_empty()) {
        return Vec::new();
    }
    let PodTemplates { found: mut templates, mut problem, .. } = kind.templates(workload.json);
    if workload.is_cluster_scoped {
        templates.iter_mut().for_each(|template| template.changes = OperatorChanges::Anything);
    }
    let old_templates = LazyCell::new(|| {
        workload.old_json.map(|json| kind.templates(json).found).unwrap_or_default()
    });
    let old_pods = LazyCell::new(|| {
        old_templates.iter().filter_map(|template| template.pod().ok()).collect_vec()
    });
    let (mut found, mut compared) = (Vec::new(), 0);
    for template in &templates {
        match template.pod() {
            Ok(pod) => found.extend(workload::applied(context, template.source(), &pod, || {
                compared += 1;
                // An operator that writes the object back adds empty fields, so texts cannot be compared.
                let is_same = |old: &Pod<'_>| *old == pod;
                workload.old_json.is_some()
                    && (compared > MAX_COMPARED || old_pods.iter().any(is_same))
            })),
            Err(_) => {
                problem.get_or_insert_with(|| {
                    format!("{} is not a valid pod spec", template.spec_path)
                });
            }
        }
    }
    found
        .iter_mut()
        .filter(|finding| finding.reason == Reason::MissingFact)
        .for_each(operator::leave_to_the_pod);
    found.extend(problem.map(|problem| {
        let severity = strictest_severity(context.policy).min(Severity::Warn);
        let fix = "Its pods are checked when they are created.";
        Finding::new(severity, format!("{problem}, so it was not checked."), fix.into())
    }));
    found.sort_by_key(|finding| Reverse(finding.severity));
    found.into_iter().unique_by(|finding| finding.problem.clone()).take(MAX_FINDINGS).collect()
}
