//! Which nodes a pod fits, why not the others, and what would change that.

mod custom_workload;
mod hints;
mod pod_change;
mod simulation;
mod smallest_change;
mod target;

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Serialize;

pub use target::ExplainTarget;

use super::check::{AdmissionResult, Decision};
use super::rejected_nodes::{self, RejectedNodes};
use super::scheduler_input;
use crate::policy::Policy;
use crate::scheduler::{Cluster, FilterResult, NodeId, PendingPod};
use crate::snapshot::{ClusterSnapshot, Reference};
use simulation::{Simulation, SimulationInput};
use target::{Rollout, Surge};

const ALLOW_UNAVAILABLE: &str =
    "Set strategy.rollingUpdate.maxUnavailable: 1, so that an old pod makes way.";

#[derive(Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub reference: Reference,
    /// For a custom workload, the path to this one of its pod specs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Whether only a part of the pod is known, so that a real one may not fit where this does.
    #[serde(skip)]
    pub is_partial: bool,
    /// Where a live pod runs. It is explained as if it were scheduled again.
    pub node: Option<String>,
    /// With a policy, for a pod that has yet to be created.
    pub admission: Option<AdmissionResult>,
    #[serde(flatten)]
    pub first: NodeFit,
    /// For a workload.
    pub replicas: Option<ReplicaFit>,
    /// Alternatives that would place it, the smallest first.
    pub changes: Vec<String>,
    pub hints: Vec<String>,
    pub unmodelled: Vec<String>,
}

/// How one pod fits.
#[derive(Default, Serialize)]
pub struct NodeFit {
    /// Best first.
    pub feasible: Vec<String>,
    pub scores: BTreeMap<String, i64>,
    /// The message of the scheduler's `FailedScheduling` event, when no node fits.
    pub summary: Option<String>,
    pub rejected: Vec<RejectedNodes>,
}

#[derive(Serialize)]
pub struct ReplicaFit {
    pub wanted: usize,
    /// The replicas that run, and those that could be placed.
    pub fit: usize,
    pub running: usize,
    /// How many of the replicas that do not run yet each node would get.
    pub placed: BTreeMap<String, usize>,
    /// Why the first replica that cannot be placed fits no node.
    pub stuck: Option<NodeFit>,
}

impl Explanation {
    /// Whether admission stopped it before the scheduler could.
    pub fn is_stopped_by_admission(&self) -> bool {
        self.admission.as_ref().is_some_and(|admission| admission.verdict != Decision::Allowed)
    }

    /// Whether every pod is admitted and has a node.
    pub fn is_schedulable(&self) -> bool {
        match &self.replicas {
            Some(replicas) => replicas.stuck.is_none(),
            None => !self.first.feasible.is_empty(),
        }
    }
}

/// With a policy, [`ClusterSnapshot::index_nodes`] must have been called with it.
///
/// The pods are first placed as if those that they replace were gone. A rollout that must surge
/// needs one new pod to fit beside the old ones, so for it a second simulation keeps them.
pub fn explain(
    snapshot: &ClusterSnapshot,
    policy: Option<&Policy>,
    target: &ExplainTarget<'_>,
) -> Result<Explanation> {
    let mut after_rollout = schedule(snapshot, policy, target)?;
    let Some(Surge { old_pods, rollout }) =
        target.surge.as_ref().filter(|_| !after_rollout.first.feasible.is_empty())
    else {
        return Ok(after_rollout);
    };
    let old_pods: HashSet<_> = old_pods.iter().collect();
    let replaced_pods =
        target.replaced_pods.iter().filter(|name| !old_pods.contains(name)).copied().collect();
    let wanted = if *rollout == Rollout::Possible { Some(1) } else { target.wanted };
    let mut during_rollout = schedule(
        snapshot,
        policy,
        &ExplainTarget { replaced_pods, wanted, hints: Vec::new(), ..target.clone() },
    )?;
    if !during_rollout.first.feasible.is_empty() {
        return Ok(after_rollout);
    }
    if *rollout == Rollout::Possible {
        after_rollout.hints.push(format!("If this changes the template, the rollout will stall: no new pod fits beside the old. {ALLOW_UNAVAILABLE}"));
        return Ok(after_rollout);
    }
    during_rollout.hints.push(
        "Its rollout has stalled: no new pod fits beside the old, and no old one may go first."
            .into(),
    );
    during_rollout.changes = vec![ALLOW_UNAVAILABLE.into()];
    Ok(during_rollout)
}

fn schedule(
    snapshot: &ClusterSnapshot,
    policy: Option<&Policy>,
    target: &ExplainTarget<'_>,
) -> Result<Explanation> {
    let replaced: HashSet<_> = target.replaced_pods.iter().copied().collect();
    let cluster = scheduler_input::cluster(snapshot, snapshot.hosts.values(), |name| {
        !replaced.contains(name)
    })?;
    let input = SimulationInput { snapshot, cluster: &cluster, policy, target };
    let mut explanation = Explanation {
        reference: target.reference.clone(),
        template: target.template.map(str::to_owned),
        node: target.node.map(str::to_owned),
        admission: None,
        first: NodeFit::default(),
        replicas: None,
        changes: Vec::new(),
        hints: target.hints.clone(),
        is_partial: target.unknown_part.is_some(),
        unmodelled: target.unknown_part.map(custom_workload::unmodelled_note).into_iter().collect(),
    };
    let admission = input.admit(&target.written, |pending_pod| {
        let mut simulation = Simulation::new(&input, pending_pod);
        let fit = |filtered: &FilterResult<'_>| NodeFit::of(&cluster, pending_pod, filtered);
        let first = simulation.filter_nodes();
        explanation.first = fit(&first);
        explanation.hints.extend(hints::for_pod(&cluster, pending_pod, &first));
        let outcome = simulation.run();
        let is_stuck = outcome.stuck.is_some();
        if is_stuck {
            explanation.changes = smallest_change::suggest(&input, &simulation, &outcome);
        }
        explanation.unmodelled.extend(
            scheduler_input::unmodelled(&cluster, pending_pod, is_stuck)
                .into_iter()
                .map(String::from),
        );
        explanation.replicas = target.wanted.map(|_| ReplicaFit {
            wanted: target.running + outcome.wanted,
            fit: target.running + outcome.placed.len(),
            running: target.running,
            placed: count_by_node(&cluster, &outcome.placed),
            stuck: outcome.stuck.as_ref().map(fit),
        });
    })?;
    explanation.unmodelled.extend(input.missing_runtime_class());
    explanation.admission = admission;
    Ok(explanation)
}

impl NodeFit {
    fn of(
        cluster: &Cluster<'_>,
        pending_pod: &PendingPod<'_>,
        filtered: &FilterResult<'_>,
    ) -> Self {
        let named = || {
            filtered
                .ranked
                .iter()
                .filter_map(|(id, score)| Some((cluster.node_info(*id)?.node.name.clone(), *score)))
        };
        Self {
            feasible: named().map(|(name, _)| name).collect(),
            scores: named().collect(),
            summary: filtered.summary.clone(),
            rejected: rejected_nodes::group_by_reason(
                cluster,
                &pending_pod.spec,
                &filtered.rejected,
                usize::MAX,
            ),
        }
    }
}

fn count_by_node(cluster: &Cluster<'_>, nodes: &[NodeId]) -> BTreeMap<String, usize> {
    let counts = itertools::Itertools::counts(nodes.iter()).into_iter();
    counts
        .filter_map(|(id, count)| Some((cluster.node_info(*id)?.node.name.clone(), count)))
        .collect()
}
