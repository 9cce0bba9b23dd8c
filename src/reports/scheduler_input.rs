//! Turns a cluster snapshot into the scheduler's types.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;

use super::workload_pods::NamedPod;
use crate::api::PodVolume;
use crate::scheduler::{AssignedPod, Cluster, NodeInfo, PendingPod, PodInfo, PodRef, PodVolumes};
use crate::snapshot::{ClusterSnapshot, Reference};

/// A cluster of these nodes, holding those of the snapshot's pods for which `stays` is true.
pub fn cluster<'a>(
    snapshot: &'a ClusterSnapshot,
    nodes: impl Iterator<Item = &'a NodeInfo>,
    stays: impl Fn(&Reference) -> bool,
) -> Result<Cluster<'a>> {
    let namespaces =
        snapshot.store.namespaces.iter().map(|(namespace, labels)| (&*namespace.name, labels));
    let device_class_resources =
        snapshot.store.device_classes.values().flatten().map(String::as_str);
    let mut cluster = Cluster::new(
        nodes,
        namespaces.collect(),
        &snapshot.storage,
        device_class_resources.collect(),
    );
    let mut parsed_specs = HashMap::new();
    let staying = snapshot.pods.iter().filter(|(name, _)| stays(name));
    for (namespace, pods) in &staying.chunk_by(|(name, _)| &*name.namespace) {
        let mut replica_groups = IndexMap::<_, (_, Vec<_>)>::new();
        for (name, pod) in pods {
            let Some(node_id) = pod.node.as_deref().and_then(|node| cluster.id_of(node)) else {
                continue;
            };
            for volume in &pod.interned.volumes {
                if let PodVolume::Claim(claim) = volume {
                    let user = PodRef { namespace, name: Some(&name.name) };
                    cluster.claims_in_use.insert((namespace, claim), user);
                }
            }
            let group = replica_groups.entry(pod.interned.identity());
            let (_, assigned_pods) =
                group.or_insert_with(|| ((name, &pod.interned), Vec::with_capacity(1)));
            assigned_pods.push(AssignedPod {
                name: Some(&name.name),
                node_id,
                is_terminating: pod.is_terminating,
            });
        }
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
                PodInfo { namespace, labels, scheduling: scheduling.clone() },
                assigned_pods,
            );
        }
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
    let volumes =
        PodVolumes { volumes: &record.interned.volumes, pod_names: vec![name.name.clone()] };
    Ok(PendingPod { info, spec: pod.spec, volumes })
}

/// The pod that takes a stored one's place. Its ephemeral volumes are new.
pub fn replacement_of(pod: NamedPod<'_>) -> Result<PendingPod<'_>> {
    let mut replacement = pending_pod(pod)?;
    replacement.volumes.pod_names.clear();
    Ok(replacement)
}
