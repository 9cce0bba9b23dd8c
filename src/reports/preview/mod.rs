//! What a change to taints would evict, when, and what would become of those pods.

mod edit;
mod placer;
mod replacement;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;

pub use edit::{TaintChange, TaintEdit};
use placer::Placer;
pub use replacement::Replacement;

use super::scheduler_input;
use super::workload_pods::NamedPod;
use crate::admission::ClusterView;
use crate::api::PodSpec;
use crate::policy::Policy;
use crate::scheduler::Eviction;
use crate::snapshot::{ClusterSnapshot, Owner, Reference};

#[derive(Default, Serialize)]
pub struct PreviewReport {
    /// The nodes that would change.
    pub nodes: Vec<String>,
    /// Soonest first.
    pub evicted: Vec<EvictedPod>,
    pub staying: Vec<StayingPod>,
    /// Pending pods that a removed taint lets in.
    pub unblocked: Vec<PodOnNode>,
    pub unmodelled: BTreeSet<String>,
}

/// A pod, and the node that it is on or would get.
#[derive(Serialize)]
pub struct PodOnNode {
    pub namespace: String,
    pub name: String,
    pub node: String,
    /// The pod itself if it is bare.
    pub workload: Reference,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EvictedPod {
    #[serde(flatten)]
    pub pod: PodOnNode,
    pub after_seconds: u64,
    pub taint: String,
    /// An earlier taint has started its timer, which the change does not reset.
    pub is_already_due: bool,
    pub replacement: Replacement,
}

#[derive(Serialize)]
pub struct StayingPod {
    #[serde(flatten)]
    pub pod: PodOnNode,
    pub because: StayReason,
}

/// Why a pod stays.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StayReason {
    Tolerates,
    NothingEvicts,
    /// The removal cancels its eviction.
    #[serde(rename = "reprieved")]
    EvictionCancelled,
    /// A static pod. Evicting its mirror pod does not stop it.
    Static,
}

/// A pod with the top-level workload that it belongs to, which for a bare pod is the pod itself.
struct WorkloadMember<'c> {
    workload: Reference,
    pod: NamedPod<'c>,
}

/// A pod that would be evicted, before its replacement has been looked for.
struct DueEviction<'c> {
    member: WorkloadMember<'c>,
    eviction: Eviction<'c>,
    is_already_due: bool,
}

/// Decides which pods on the edited nodes are evicted, then schedules their replacements and, if
/// a taint is removed, the Pending pods. Fails if kubectl would refuse the edit.
///
/// With a policy, [`ClusterSnapshot::index_nodes`] must have been called with it.
pub fn preview(
    snapshot: &ClusterSnapshot,
    policy: Option<&Policy>,
    edit: &TaintEdit,
) -> Result<PreviewReport> {
    let changed = edit.apply(snapshot)?;
    let nodes = changed.keys().map(ToString::to_string).collect();
    let mut report = PreviewReport { nodes, ..PreviewReport::default() };
    let (mut evictions, mut pending, mut specs) = (Vec::new(), Vec::new(), HashMap::new());
    for (workload, name, record) in
        snapshot.pods_by_workload().filter(|(.., pod)| !pod.is_terminating)
    {
        let workload = snapshot.top_owner_of(&workload).clone();
        let member = WorkloadMember { workload, pod: NamedPod { name, record } };
        let Some(node) = record.node.as_deref() else {
            pending.push(member);
            continue;
        };
        let (Some(edited), Some(current)) = (changed.get(node), snapshot.hosts.get(node)) else {
            continue;
        };
        let spec: &PodSpec<'_> = match specs.entry(record.interned.spec_identity()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new
                .insert(record.interned.pod().with_context(|| format!("cannot read {name}"))?.spec),
        };
        let [before, after] =
            [current, edited].map(|info| Eviction::of(&spec.tolerations, &info.node.taints));
        let because = match (before, after) {
            _ if record.owner == Owner::Kubelet => StayReason::Static,
            (before, Some(after)) => {
                // The eviction controller keeps a running timer, unless the pod must go at once.
                let running_timer = before.filter(|_| after.after_seconds > 0);
                evictions.push(DueEviction {
                    member,
                    eviction: running_timer.unwrap_or(after),
                    is_already_due: running_timer.is_some(),
                });
                continue;
            }
            (Some(_), None) => StayReason::EvictionCancelled,
            (None, None) if edit.adds_no_execute() => StayReason::Tolerates,
            (None, None) => StayReason::NothingEvicts,
        };
        report.staying.push(StayingPod { pod: member.on_node(node), because });
    }
    if evictions.is_empty() && (pending.is_empty() || !edit.removes()) {
        return Ok(report);
    }

    evictions.sort_by_key(|due| due.eviction.after_seconds);
    let evicted: HashSet<_> = evictions.iter().map(|due| due.member.pod.name).collect();
    let nodes = snapshot.hosts.iter().map(|(name, info)| changed.get(&**name).unwrap_or(info));
    let cluster = scheduler_input::cluster(snapshot, nodes, |name| !evicted.contains(name))?;
    let mut store = snapshot.store.clone();
    if let Some(node_index) = &mut store.node_index {
        changed.values().for_each(|info| node_index.insert(info.node.clone()));
    }
    let view = ClusterView::given(&store);
    let mut placer = Placer::new(snapshot, cluster);
    let members: Vec<_> = evictions.iter().map(|due| &due.member).collect();
    let replacements = placer.place_all(policy.map(|policy| (policy, &view)), &members)?;
    for (due, replacement) in evictions.iter().zip(replacements) {
        report.evicted.push(EvictedPod {
            pod: due.member.on_node(due.member.pod.record.node.as_deref().unwrap_or_default()),
            after_seconds: due.eviction.after_seconds,
            taint: due.eviction.taint.to_string(),
            is_already_due: due.is_already_due,
            replacement,
        });
    }
    if edit.removes() {
        let outcomes = placer.place_all(None, &Vec::from_iter(&pending))?;
        for (member, outcome) in pending.iter().zip(outcomes) {
            if let Replacement::Placed { node, .. } = outcome {
                report.unblocked.push(member.on_node(&node));
            }
        }
    }
    report.unmodelled = placer.unmodelled;
    report.unmodelled.extend(later_evictions_note(&evictions));
    Ok(report)
}

/// Replacements are placed as if every evicted pod had gone. That matters where pods keep each other away.
fn later_evictions_note(evictions: &[DueEviction<'_>]) -> Option<String> {
    let keeps_pods_apart = |due: &DueEviction<'_>| {
        due.member.pod.record.interned.scheduling().is_ok_and(|scheduling| {
            !scheduling.pod_anti_affinity.required.is_empty()
                || scheduling.hard_spread().next().is_some()
        })
    };
    let times_differ = !evictions.iter().map(|due| due.eviction.after_seconds).all_equal();
    (times_differ && evictions.iter().any(keeps_pods_apart)).then(|| {
        "Some pods are evicted later than others. Until then, anti-affinity or topology spread may keep an earlier replacement Pending.".into()
    })
}

impl WorkloadMember<'_> {
    fn on_node(&self, node: &str) -> PodOnNode {
        PodOnNode {
            namespace: self.pod.name.namespace.to_string(),
            name: self.pod.name.name.to_string(),
            node: node.to_owned(),
            workload: self.workload.clone(),
        }
    }
}
