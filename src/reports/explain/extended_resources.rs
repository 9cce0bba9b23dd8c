//! What the admission plugin ExtendedResourceToleration adds: a toleration for each extended resource
//! that a pod names. Many hosted clusters turn it on, and only their pods show that.

use itertools::Itertools;

use super::target::{ExplainTarget, PodState};
use crate::api::{PodSpec, TaintEffect, Toleration, TolerationOperator, names};
use crate::reports::workload_pods;
use crate::snapshot::ClusterSnapshot;

/// The tolerations that the target's pods will be given. A DaemonSet gets no pods by them, since its
/// controller picks nodes from the template.
pub fn added_tolerations<'t>(
    snapshot: &ClusterSnapshot,
    target: &'t ExplainTarget<'_>,
) -> Vec<Toleration<'t>> {
    let missing = missing_from(&target.written.spec);
    let is_added = !missing.is_empty()
        && target.state != PodState::Stored
        && !target.is_daemon_set()
        && is_plugin_on(snapshot);
    if is_added { missing } else { Vec::new() }
}

/// Whether some workloads leave these tolerations out, and their pods all have them.
fn is_plugin_on(snapshot: &ClusterSnapshot) -> bool {
    let workloads = workload_pods::of(snapshot);
    let samples = workloads.values().filter_map(|workload| {
        let template = workload.workload?.template.pod().ok()?;
        let (missing, sample) = (missing_from(&template.spec), workload.pods.first()?);
        let pod = missing.first().and_then(|_| sample.record.interned.pod().ok())?;
        // A pod of an earlier revision may not ask for the resource, and then shows nothing.
        let named = pod.spec.named_resources().collect_vec();
        let due = missing.iter().find(|toleration| named.contains(&&*toleration.key))?;
        Some(pod.spec.tolerations.contains(due))
    });
    samples.dedup().exactly_one().is_ok_and(|was_added| was_added)
}

fn missing_from<'s>(spec: &'s PodSpec<'_>) -> Vec<Toleration<'s>> {
    let extended = spec.named_resources().filter(|name| names::is_extended_resource(name));
    let tolerations = extended.unique().map(|name| Toleration {
        key: name.into(),
        operator: TolerationOperator::Exists,
        effect: Some(TaintEffect::NoSchedule),
        ..Toleration::default()
    });
    tolerations.filter(|added| !spec.tolerations.iter().any(|own| own.covers(added))).collect()
}
