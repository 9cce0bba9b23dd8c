//! The workloads whose next pods would fare differently.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::admission::{ClusterView, Context, Patch, Reason};
use crate::api::{PodSpec, RequiredNodeAffinity};
use crate::policy::Policy;
use crate::reports::workload_pods::{self, NamedPod, SamplePod};
use crate::snapshot::{ClusterSnapshot, Reference};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadChange {
    pub workload: Reference,
    pub effect: Effect,
    pub before: Outcome,
    pub after: Outcome,
    /// How many of its pods run on a node that the old policy gives them and the new one does not.
    pub displaced_pods: usize,
}

/// Ordered from the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Denied,
    /// It depends on an object that was not read.
    Undecided,
    /// It would get other nodes, tolerations or another RuntimeClass.
    Moved,
    /// It was denied, and no longer is.
    Admitted,
}

/// What one policy does with a pod.
#[derive(Default, Serialize)]
pub struct Outcome {
    pub denial: Option<String>,
    pub routed: Vec<String>,
    pub fenced: Vec<String>,
    #[serde(skip)]
    lacks_a_fact: bool,
    #[serde(skip)]
    patch: Patch,
    /// For each of its pods, whether the next could go to that one's node.
    #[serde(skip)]
    keeps_nodes: Vec<bool>,
}

/// The worst first. Each workload is named once, by its outermost owner.
pub fn workload_changes(
    old: &Arc<Policy>,
    new: &Arc<Policy>,
    snapshot: &ClusterSnapshot,
    only_namespace: Option<&str>,
) -> Vec<WorkloadChange> {
    let stores = [old, new].map(|policy| snapshot.store_for(policy));
    let [old_view, new_view] = stores.each_ref().map(ClusterView::given);
    let mut changes = BTreeMap::<&Reference, WorkloadChange>::new();
    let workloads = workload_pods::of(snapshot);
    for (name, workload) in workloads
        .iter()
        .filter(|(name, _)| only_namespace.is_none_or(|only| *only == *name.namespace))
    {
        let top = snapshot.top_owner_of(name);
        // A stored pod has the old policy's patch in it, so it stands in only where there is no template.
        let samples = workload
            .representatives()
            .into_iter()
            .filter(|sample| sample.source.is_some() || workload.templates.is_empty());
        for sample in samples {
            let [before, after] = [(old, &old_view), (new, &new_view)].map(|(policy, cluster)| {
                outcome(Context { policy, cluster, namespace: &name.namespace }, snapshot, &sample)
                    .unwrap_or_default()
            });
            let effect = match (&before.denial, &after.denial) {
                (None, Some(_)) if after.lacks_a_fact => Effect::Undecided,
                (None, Some(_)) => Effect::Denied,
                (Some(_), None) => Effect::Admitted,
                (None, None) if before.patch != after.patch => Effect::Moved,
                _ => continue,
            };
            let displaced_pods = before
                .keeps_nodes
                .iter()
                .zip(&after.keeps_nodes)
                .filter(|(before, after)| **before && !**after)
                .count();
            if changes.get(top).is_none_or(|earlier| effect < earlier.effect) {
                changes.insert(
                    top,
                    WorkloadChange { workload: top.clone(), effect, before, after, displaced_pods },
                );
            }
        }
    }
    let mut changes: Vec<_> = changes.into_values().collect();
    changes.sort_by_key(|change| (change.effect, change.displaced_pods == 0));
    changes
}

/// `None` for a pod that cannot be read.
fn outcome(
    context: Context<'_>,
    snapshot: &ClusterSnapshot,
    sample: &SamplePod<'_>,
) -> Option<Outcome> {
    let pod = sample.as_submitted(snapshot, context.namespace).ok()?;
    let next = sample.next_pod(context, &pod).ok()?;
    let mut outcome = Outcome {
        denial: next
            .denials
            .iter()
            .min_by_key(|denial| denial.reason)
            .map(|denial| denial.problem.clone()),
        lacks_a_fact: next.denials.iter().all(|denial| denial.reason == Reason::MissingFact),
        ..Outcome::default()
    };
    let Some(dry_run) = next.dry_run.filter(|_| outcome.denial.is_none()) else {
        return Some(outcome);
    };
    let stored = dry_run.stored().ok()?;
    outcome.keeps_nodes = sample
        .replicas
        .iter()
        .map(|replica| fits_node_of(&stored.spec, replica, snapshot))
        .collect();
    outcome.patch = dry_run.verdict.patch.clone();
    (outcome.routed, outcome.fenced) =
        (dry_run.verdict.routed.clone(), dry_run.verdict.fenced.clone());
    Some(outcome)
}

fn fits_node_of(spec: &PodSpec<'_>, replica: &NamedPod<'_>, snapshot: &ClusterSnapshot) -> bool {
    let host = replica.record.node.as_deref().and_then(|node| snapshot.hosts.get(node));
    host.is_some_and(|info| {
        RequiredNodeAffinity::of(spec).matches(&info.node)
            && spec.untolerated(&info.node).all(|taint| taint.is_transient())
    })
}
