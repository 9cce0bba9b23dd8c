//! What the admission plugin ExtendedResourceToleration adds: a toleration for each extended resource
//! that a pod names. Many hosted clusters turn it on, and only their pods show that.

use itertools::Itertools;

use super::target::{ExplainTarget, PodState};
use crate::admission::{extended_resource_tolerations, is_default_toleration};
use crate::api::Toleration;
use crate::snapshot::ClusterSnapshot;

/// The tolerations that the target's pods will be given. A DaemonSet gets no pods by them, since its
/// controller picks nodes from the template.
pub fn added_tolerations<'t>(
    snapshot: &ClusterSnapshot,
    target: &'t ExplainTarget<'_>,
) -> Vec<Toleration<'t>> {
    let spec = &target.written.spec;
    let is_missing = |due: &Toleration<'_>| !spec.tolerations.iter().any(|own| own.covers(due));
    let missing = extended_resource_tolerations(spec).filter(is_missing).collect_vec();
    let is_added = !missing.is_empty()
        && target.state != PodState::Stored
        && !target.is_daemon_set()
        && is_plugin_on(snapshot);
    if is_added { missing } else { Vec::new() }
}

/// Whether no pod lacks such a toleration, and some pod was given one. An author's own stands before
/// the API server's default tolerations, and the plugin's after them.
fn is_plugin_on(snapshot: &ClusterSnapshot) -> bool {
    let pods = snapshot.pods.values().map(|pod| &pod.interned);
    let mut was_ever_added = false;
    for pod in pods.unique_by(|pod| pod.spec_identity()).filter_map(|pod| pod.pod().ok()) {
        for due in extended_resource_tolerations(&pod.spec) {
            let mut tolerations = pod.spec.tolerations.iter();
            if !tolerations.clone().contains(&due) {
                return false;
            }
            was_ever_added |= tolerations.any(is_default_toleration) && tolerations.contains(&due);
        }
    }
    was_ever_added
}
