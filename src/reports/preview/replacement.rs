//! What can become of an evicted pod, and the outcomes that need no scheduling.

use serde::Serialize;

use crate::reports::rejected_nodes::RejectedNodes;
use crate::snapshot::{ClusterSnapshot, PodRecord};

#[derive(Clone, Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Replacement {
    /// A bare pod.
    None,
    /// A DaemonSet makes no pod for a node whose taints it does not tolerate.
    NotRecreated,
    /// Its Job does not survive these evictions.
    JobFails,
    /// Its template names the node, so each replacement is put there and evicted.
    #[serde(rename = "loops")]
    EvictionLoop,
    Placed {
        node: String,
        is_evicted_again: bool,
    },
    /// Its operator may make no other pod, or fail the workload. One that it made would fit the node.
    UpToOperator {
        node: String,
    },
    /// The policy would refuse it.
    Denied {
        reason: String,
    },
    Pending {
        summary: Option<String>,
        rejected: Vec<RejectedNodes>,
    },
}

/// Whether it runs, and its controller is not one of Kubernetes' own. A Spark executor's is its driver.
pub(super) fn is_up_to_an_operator(pod: &PodRecord) -> bool {
    pod.node.is_some()
        && !pod.owner.is_daemon_set()
        && pod
            .owner
            .controller()
            .is_some_and(|controller| controller.group.is_some() || *controller.kind == *"Pod")
}

/// The outcome of an eviction, if it does not depend on the scheduler. `evicted` counts all the pods
/// that its controller loses.
pub(super) fn outcome_without_scheduling(
    snapshot: &ClusterSnapshot,
    pod: &PodRecord,
    evicted: usize,
) -> Option<Replacement> {
    let Some(controller) = pod.owner.controller() else { return Some(Replacement::None) };
    let workload = snapshot.workloads.get(controller)?;
    if workload.controller_settings.evictions_left.is_some_and(|left| evicted > left as usize) {
        return Some(Replacement::JobFails);
    }
    let names_the_node =
        Some(&*workload.template.pod().ok()?.spec.node_name) == pod.node.as_deref();
    (names_the_node && !pod.owner.is_daemon_set()).then_some(Replacement::EvictionLoop)
}
