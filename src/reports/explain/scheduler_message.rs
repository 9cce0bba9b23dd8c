//! Holds the simulation against what the real scheduler has said of a live pod.

use serde::Serialize;

use super::simulation::Simulation;
use crate::api::RequiredNodeAffinity;
use crate::reports::workload_pods::NamedPod;
use crate::scheduler::{Cluster, FilterResult};

/// The message of a pod's `PodScheduled` condition.
#[derive(Serialize)]
pub struct SchedulerMessage {
    pub pod: String,
    pub message: String,
}

/// The first of the pods' messages that the simulation does not bear out. Call it before any replica is placed.
pub(super) fn disagreeing(
    cluster: &Cluster<'_>,
    simulation: &Simulation<'_, '_>,
    filtered: &FilterResult<'_>,
    pods: &[NamedPod<'_>],
) -> Option<SchedulerMessage> {
    pods.iter().find_map(|NamedPod { name, record }| {
        let message = record.scheduler_message.as_deref()?;
        // A tail about claims and preemption follows the summary.
        let has_our_summary =
            filtered.summary.as_ref().is_some_and(|summary| message.starts_with(summary));
        let has_our_reason = || {
            let pod = record.interned.pod().ok()?;
            let node = RequiredNodeAffinity::of(&pod.spec).named_nodes()?.pop_first()?;
            let reasons = simulation.failures(cluster.id_of(node)?).first()?.reasons();
            Some(reasons.iter().all(|reason| message.contains(reason)))
        };
        let agrees =
            has_our_summary || record.owner.is_daemon_set() && has_our_reason() == Some(true);
        (!agrees)
            .then(|| SchedulerMessage { pod: name.name.to_string(), message: message.to_owned() })
    })
}
