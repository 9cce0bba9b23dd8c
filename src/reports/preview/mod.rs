//! What a change to taints would evict, when, and what would become of those pods.

mod edit;
mod replacement;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use serde::Serialize;

pub use edit::{TaintChange, TaintEdit};
pub use replacement::Replacement;

use super::scheduler_input;
use crate::api::PodSpec;
use crate::scheduler::Eviction;
use crate::snapshot::{ClusterSnapshot, Owner, PodRecord, Reference};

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
    /// Its kubelet runs it whatever becomes of its mirror.
    Static,
}

type Stored<'c> = (Reference, &'c Reference, &'c PodRecord);

pub fn preview(snapshot: &ClusterSnapshot, edit: &TaintEdit) -> Result<PreviewReport> {
    let changed = edit.apply(snapshot)?;
    let mut preview = PreviewReport {
        nodes: changed.keys().map(ToString::to_string).collect(),
        ..PreviewReport::default()
    };
    let (mut leaving, mut pending, mut specs) = (Vec::new(), Vec::new(), HashMap::new());
    for stored @ (_, name, pod) in snapshot.pods_by_top().filter(|(.., pod)| !pod.is_terminating) {
        let Some(node) = pod.node.as_deref() else {
            pending.push(stored);
            continue;
        };
        let (Some(after), Some(before)) = (changed.get(node), snapshot.hosts.get(node)) else {
            continue;
        };
        let spec: &PodSpec<'_> = match specs.entry(pod.interned.spec_identity()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(pod.interned.pod().with_context(|| format!("cannot read {name}"))?.spec)
            }
        };
        let [was, will] =
            [before, after].map(|host| Eviction::of(&spec.tolerations, &host.node.taints));
        let because = match (was, will) {
            _ if pod.owner == Owner::Kubelet => StayReason::Static,
            (was, Some(will)) => {
                let running_timer = was.filter(|_| will.after_seconds > 0);
                leaving.push((running_timer.unwrap_or(will), running_timer.is_some(), stored));
                continue;
            }
            (Some(_), None) => StayReason::EvictionCancelled,
            (None, None) if edit.adds_no_execute() => StayReason::Tolerates,
            (None, None) => StayReason::NothingEvicts,
        };
        preview.staying.push(StayingPod { pod: placed(&stored, node), because });
    }
    if leaving.is_empty() && (pending.is_empty() || !edit.removes()) {
        return Ok(preview);
    }

    leaving.sort_by_key(|(eviction, ..)| eviction.after_seconds);
    let gone: HashSet<_> = leaving.iter().map(|(.., (_, name, _))| *name).collect();
    let hosts = snapshot.hosts.iter().map(|(name, host)| changed.get(&**name).unwrap_or(host));
    let mut cluster = scheduler_input::cluster(snapshot, hosts, |name| !gone.contains(name))?;
    let replacements =
        preview.place_all(snapshot, &mut cluster, leaving.iter().map(|(.., stored)| stored))?;
    for ((eviction, is_already_due, stored), replacement) in leaving.iter().zip(replacements) {
        preview.evicted.push(EvictedPod {
            pod: placed(stored, stored.2.node.as_deref().unwrap_or_default()),
            after_seconds: eviction.after_seconds,
            taint: eviction.taint.to_string(),
            is_already_due: *is_already_due,
            replacement,
        });
    }
    if edit.removes() {
        for (stored, outcome) in
            pending.iter().zip(preview.place_all(snapshot, &mut cluster, pending.iter())?)
        {
            if let Replacement::Placed { node, .. } = outcome {
                preview.unblocked.push(placed(stored, &node));
            }
        }
    }
    Ok(preview)
}

fn placed((top, name, _): &Stored<'_>, node: &str) -> PodOnNode {
    PodOnNode {
        namespace: name.namespace.to_string(),
        name: name.name.to_string(),
        node: node.to_owned(),
        workload: top.clone(),
    }
}
