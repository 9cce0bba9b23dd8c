//! Findings about pods that cannot be deleted without loss: bare ones, and those of Jobs and of operators.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::where_pods_run;
use crate::api::WorkloadKind;
use crate::reports::audit::{AuditFinding, Fix};
use crate::snapshot::Reference;

/// True unless its controller is known to make another pod in place of one that is deleted.
pub(super) fn loses_work(workload: &Reference) -> bool {
    use WorkloadKind::{DaemonSet, Deployment, ReplicaSet, ReplicationController, StatefulSet};
    ![Deployment, StatefulSet, DaemonSet, ReplicaSet, ReplicationController]
        .into_iter()
        .any(|kind| workload.is(kind))
}

pub(super) fn wait_fix() -> Fix {
    Fix::manual("Let it finish, or have its owner start it again once the policy is enforced.")
}

/// Joins findings that say the same of different pods, such as a leader and its workers.
pub(super) fn joined(findings: Vec<AuditFinding>) -> Vec<AuditFinding> {
    let mut joined: Vec<AuditFinding> = Vec::new();
    for finding in findings {
        let ending = ending_of(&finding);
        let is_same = |other: &&mut AuditFinding| ending.is_some() && ending_of(other) == ending;
        let Some(same) = joined.iter_mut().find(is_same) else {
            joined.push(finding);
            continue;
        };
        same.pods.extend(finding.pods);
        let nodes: BTreeSet<_> = same.nodes.drain(..).chain(finding.nodes).collect();
        same.nodes = nodes.into_iter().collect();
        same.message = where_pods_run(same) + &ending.unwrap_or_default();
        let further =
            finding.fixes.into_iter().filter(|fix| !same.fixes.contains(fix)).collect_vec();
        same.fixes.extend(further);
    }
    joined
}

/// What the message says of its pods. `None` if it is not about running ones.
fn ending_of(finding: &AuditFinding) -> Option<String> {
    finding.message.strip_prefix(&where_pods_run(finding)).map(str::to_owned)
}
