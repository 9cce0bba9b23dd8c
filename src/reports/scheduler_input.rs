//! Turns a cluster snapshot into the scheduler's types.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use anyhow::{Context, Result};
use indexmap::IndexMap;

use super::workload_pods::NamedPod;
use crate::scheduler::{AssignedPod, Cluster, NodeInfo, PendingPod, PodInfo};
use crate::snapshot::{ClusterSnapshot, Reference};

/// A cluster of these nodes, holding those of the snapshot's pods for which `stays` is true.
pub fn cluster<'a>(
    snapshot: &'a ClusterSnapshot,
    nodes: impl Iterator<Item = &'a NodeInfo>,
    stays: impl Fn(&Reference) -> bool,
) -> Result<Cluster<'a>> {
    let namespaces =
        snapshot.store.namespaces.iter().map(|(namespace, labels)| (&*namespace.name, labels));
    let mut cluster = Cluster::new(nodes, namespaces.collect());
    let mut replica_groups = IndexMap::<_, (_, Vec<_>)>::new();
    for (name, pod) in snapshot.pods.iter().filter(|(name, _)| stays(name)) {
        let Some(node_id) = pod.node.as_deref().and_then(|node| cluster.id_of(node)) else {
            continue;
        };
        let group = replica_groups.entry((&*name.namespace, pod.interned.identity()));
        let (_, assigned_pods) = group.or_insert_with(|| ((name, &pod.interned), Vec::new()));
        assigned_pods.push(AssignedPod {
            name: Some(&name.name),
            node_id,
            is_terminating: pod.is_terminating,
        });
    }
    let mut parsed_specs = HashMap::new();
    for ((name, interned), assigned_pods) in replica_groups.into_values() {
        let unreadable = || format!("cannot read {name}");
        let scheduling = match parsed_specs.entry(interned.spec_identity()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Rc::new(interned.scheduling().with_context(unreadable)?))
            }
        };
        let labels = interned.labels().with_context(unreadable)?;
        cluster.add_pods(
            PodInfo { namespace: &name.namespace, labels, scheduling: scheduling.clone() },
            assigned_pods,
        );
    }
    Ok(cluster)
}

/// A stored pod, as if it had no node yet.
pub fn pending_pod(NamedPod { name, record }: NamedPod<'_>) -> Result<PendingPod<'_>> {
    let unreadable = || format!("cannot read {name}");
    let pod = record.interned.pod().with_context(unreadable)?;
    let scheduling = record.interned.scheduling().with_context(unreadable)?;
    let info = PodInfo {
        namespace: &name.namespace,
        labels: pod.labels().clone(),
        scheduling: Rc::new(scheduling),
    };
    Ok(PendingPod { info, spec: pod.spec })
}

/// Notes on what the real scheduler would consider for this pod and the simulation does not.
/// `is_stuck` says that the pod fits no node.
pub fn unmodelled(
    cluster: &Cluster<'_>,
    PendingPod { info, spec }: &PendingPod<'_>,
    is_stuck: bool,
) -> Vec<&'static str> {
    let scheduling = &info.scheduling;
    let may_preempt =
        scheduling.priority.map_or(!scheduling.priority_class_name.is_empty(), |priority| {
            cluster.has_pods_below(priority)
        });
    let mut terms = scheduling.inter_pod_terms();
    let selects_namespaces = terms
        .any(|term| term.namespace_selector.as_ref().is_some_and(|selector| !selector.is_empty()));
    let cases = [
        (
            scheduling.claims_volumes,
            "It claims volumes. Their zones and attach limits are not modelled, and may rule out more nodes.",
        ),
        (
            !spec.resource_claims.is_empty(),
            "It claims devices. Their allocation is not modelled, and may rule out more nodes.",
        ),
        (
            is_stuck && may_preempt,
            "It may outrank running pods. Preemption is not modelled, and may make room for it.",
        ),
        (scheduling.is_gated, "It has scheduling gates, and waits until they are removed."),
        (
            !matches!(&*scheduling.scheduler_name, "" | "default-scheduler"),
            "It names another scheduler. This is the default scheduler's answer.",
        ),
        (
            selects_namespaces && !cluster.knows_namespaces(),
            "It selects namespaces by label, and no namespaces were read.",
        ),
    ];
    cases.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect()
}
