//! Which nodes a pod fits, why not the others, and what would change that.

mod hints;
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
use target::Rollout;

const MAKE_WAY: &str =
    "Set strategy.rollingUpdate.maxUnavailable: 1, so that an old pod makes way.";

#[derive(Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub reference: Reference,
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
    /// The scheduler's sentence, when no node fits.
    pub summary: Option<String>,
    pub rejected: Vec<RejectedNodes>,
}

#[derive(Serialize)]
pub struct ReplicaFit {
    pub wanted: usize,
    /// Those that run, and those that could.
    pub fit: usize,
    pub running: usize,
    /// Where the others would go.
    pub placed: BTreeMap<String, usize>,
    /// The first that is left over.
    pub stuck: Option<NodeFit>,
}

impl Explanation {
    /// Whether admission stopped it before the scheduler could.
    pub fn is_refused(&self) -> bool {
        self.admission.as_ref().is_some_and(|own| own.verdict != Decision::Allowed)
    }

    /// Whether every pod is admitted and has a node.
    pub fn is_fine(&self) -> bool {
        match &self.replicas {
            Some(replicas) => replicas.stuck.is_none(),
            None => !self.first.feasible.is_empty(),
        }
    }
}

/// The census's nodes must be sorted by the policy, if there is one.
pub fn explain(
    snapshot: &ClusterSnapshot,
    policy: Option<&Policy>,
    target: &ExplainTarget<'_>,
) -> Result<Explanation> {
    let mut in_the_end = schedule(snapshot, policy, target)?;
    let Some((older, rollout)) =
        target.surges_over.as_ref().filter(|_| !in_the_end.first.feasible.is_empty())
    else {
        return Ok(in_the_end);
    };
    let older: HashSet<_> = older.iter().collect();
    let set_aside = target.set_aside.iter().filter(|name| !older.contains(name)).copied().collect();
    let wanted = if *rollout == Rollout::Possible { Some(1) } else { target.wanted };
    let mut beside_them = schedule(
        snapshot,
        policy,
        &ExplainTarget { set_aside, wanted, remarks: Vec::new(), ..target.clone() },
    )?;
    if !beside_them.first.feasible.is_empty() {
        return Ok(in_the_end);
    }
    if *rollout == Rollout::Possible {
        in_the_end.hints.push(format!("If this changes the template, the rollout will stall: no new pod fits beside the old. {MAKE_WAY}"));
        return Ok(in_the_end);
    }
    beside_them.hints.push(
        "Its rollout has stalled: no new pod fits beside the old, and no old one may go first."
            .into(),
    );
    beside_them.changes = vec![MAKE_WAY.into()];
    Ok(beside_them)
}

fn schedule(
    snapshot: &ClusterSnapshot,
    policy: Option<&Policy>,
    target: &ExplainTarget<'_>,
) -> Result<Explanation> {
    let aside: HashSet<_> = target.set_aside.iter().copied().collect();
    let cluster =
        scheduler_input::cluster(snapshot, snapshot.hosts.values(), |name| !aside.contains(name))?;
    let input = SimulationInput { snapshot, cluster: &cluster, policy, target };
    let mut explanation = Explanation {
        reference: target.reference.clone(),
        node: target.node.map(str::to_owned),
        admission: None,
        first: NodeFit::default(),
        replicas: None,
        changes: Vec::new(),
        hints: target.remarks.clone(),
        unmodelled: Vec::new(),
    };
    let admission = input.admit(&target.written, |pending_pod| {
        let mut simulation = Simulation::new(&input, pending_pod);
        let fit =
            |filter_nodes: &FilterResult<'_>| NodeFit::of(&cluster, pending_pod, filter_nodes);
        let first = simulation.filter_nodes();
        explanation.first = fit(&first);
        explanation.hints.extend(hints::about(&cluster, pending_pod, &first));
        let outcome = simulation.run();
        let is_stuck = outcome.stuck.is_some();
        if is_stuck {
            explanation.changes = smallest_change::smallest(&input, &simulation, &outcome);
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
            placed: tally(&cluster, &outcome.placed),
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
        filter_nodes: &FilterResult<'_>,
    ) -> Self {
        let named = || {
            filter_nodes
                .ranked
                .iter()
                .filter_map(|(id, score)| Some((cluster.host(*id)?.node.name.clone(), *score)))
        };
        Self {
            feasible: named().map(|(name, _)| name).collect(),
            scores: named().collect(),
            summary: filter_nodes.summary.clone(),
            rejected: rejected_nodes::sample(
                cluster,
                &pending_pod.spec,
                &filter_nodes.refused,
                usize::MAX,
            ),
        }
    }
}

fn tally(cluster: &Cluster<'_>, hosts: &[NodeId]) -> BTreeMap<String, usize> {
    let counts = itertools::Itertools::counts(hosts.iter()).into_iter();
    counts.filter_map(|(id, count)| Some((cluster.host(*id)?.node.name.clone(), count))).collect()
}
