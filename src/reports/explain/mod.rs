//! Which nodes a pod fits, why not the others, and what would change that.

mod custom_workload;
mod extended_resources;
mod hints;
mod near_miss;
mod new_nodes;
mod pending;
mod pod_change;
mod scheduler_message;
mod simulation;
mod smallest_change;
mod target;

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Serialize;

pub use new_nodes::NewNodes;
pub use pending::{PendingCause, PendingExplainer};
pub use scheduler_message::SchedulerMessage;
pub use target::ExplainTarget;

use super::check::{AdmissionResult, Decision};
use super::formatting::short_list;
use super::rejected_nodes::{self, Distance, RejectedNodes};
use super::{scheduler_input, unmodelled};
use crate::api::{RequiredNodeAffinity, Toleration};
use crate::policy::Policy;
use crate::scheduler::{Cluster, FilterFailure, FilterResult, NodeId};
use crate::snapshot::{ClusterSnapshot, Reference};
use near_miss::NearMisses;
use simulation::{Simulation, SimulationInput};
use target::{Rollout, Surge};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub reference: Reference,
    /// For a custom workload, the path to this one of its pod specs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Whether only a part of the pod is known, so that a real one may not fit where this does.
    #[serde(skip)]
    pub is_partial: bool,
    #[serde(skip)]
    pub is_daemon_set: bool,
    /// Whether it makes no pods until it is resumed. They are placed as if it were.
    pub suspended: bool,
    /// Where a live pod runs. It is explained as if it were scheduled again.
    pub node: Option<String>,
    /// With a policy, for a pod that has yet to be created.
    pub admission: Option<AdmissionResult>,
    #[serde(flatten)]
    pub first: NodeFit,
    /// For a workload.
    pub replicas: Option<ReplicaFit>,
    /// What the real scheduler says, where that differs.
    pub scheduler_message: Option<SchedulerMessage>,
    /// Why its pods are not created, or never reach the scheduler.
    pub refusal: Option<String>,
    /// Why the policy will stop a live pod that has no node yet.
    pub later_denial: Option<String>,
    #[serde(flatten)]
    pub new_nodes: NewNodes,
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

    /// Whether every pod is admitted and gets a node, here and by what the real scheduler says.
    pub fn is_schedulable(&self) -> bool {
        self.fits()
            && self.scheduler_message.is_none()
            && self.later_denial.is_none()
            && self.refusal.is_none()
    }

    /// Whether the simulation places every pod.
    pub fn fits(&self) -> bool {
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
    let added_tolerations = extended_resources::added_tolerations(snapshot, target);
    let mut after_rollout = schedule(snapshot, policy, target, &added_tolerations)?;
    let Some(Surge { old_pods, rollout, missing_replicas }) =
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
        &added_tolerations,
    )?;
    if !during_rollout.first.feasible.is_empty() {
        return Ok(after_rollout);
    }
    let allow_unavailable = format!(
        "Set strategy.rollingUpdate.maxUnavailable: {}, so that an old pod makes way.",
        missing_replicas + 1
    );
    if *rollout == Rollout::Possible {
        after_rollout.hints.push(format!("If this changes the template, the rollout will stall: no new pod fits beside the old. {allow_unavailable}"));
        return Ok(after_rollout);
    }
    during_rollout.hints.push(
        "Its rollout has stalled: no new pod fits beside the old, and no old one may go first."
            .into(),
    );
    during_rollout.changes = vec![allow_unavailable];
    Ok(during_rollout)
}

fn schedule(
    snapshot: &ClusterSnapshot,
    policy: Option<&Policy>,
    target: &ExplainTarget<'_>,
    added_tolerations: &[Toleration<'_>],
) -> Result<Explanation> {
    let replaced: HashSet<_> = target.replaced_pods.iter().copied().collect();
    let cluster = scheduler_input::cluster(snapshot, snapshot.hosts.values(), |name| {
        !replaced.contains(name)
    })?;
    simulate(SimulationInput { snapshot, cluster: &cluster, policy, target, added_tolerations })
}

fn simulate(input: SimulationInput<'_, '_>) -> Result<Explanation> {
    let SimulationInput { cluster, target, .. } = input;
    let mut explanation = Explanation {
        reference: target.reference.clone(),
        template: target.template.map(str::to_owned),
        node: target.node.map(str::to_owned),
        admission: None,
        first: NodeFit::default(),
        replicas: None,
        scheduler_message: None,
        refusal: input.refusal(),
        later_denial: None,
        new_nodes: NewNodes::default(),
        is_daemon_set: target.is_daemon_set(),
        suspended: target.is_suspended,
        changes: Vec::new(),
        hints: target.hints.clone(),
        is_partial: target.unknown_part.is_some(),
        unmodelled: target.unknown_part.map(custom_workload::unmodelled_note).into_iter().collect(),
    };
    let admission = input.admit(&target.written, |pending_pod| {
        let mut simulation = Simulation::new(&input, &target.written, pending_pod);
        let spec = simulation.choosing_spec().clone();
        let near_misses = NearMisses::of(&input, &spec);
        let first = simulation.filter_nodes();
        explanation.first = NodeFit::of(cluster, &simulation, &near_misses, &first);
        explanation.scheduler_message =
            scheduler_message::disagreeing(cluster, &simulation, &first, &target.unscheduled);
        explanation.later_denial = input.later_denial(first.ranked.first().map(|(id, _)| *id));
        explanation.hints.extend(near_misses.hints());
        explanation.hints.extend(hints::for_pod(cluster, &spec, &first, target.is_daemon_set()));
        let outcome = simulation.run();
        let is_stuck = outcome.stuck.is_some();
        if is_stuck {
            explanation.changes =
                smallest_change::suggest(&input, &simulation, &near_misses, &outcome);
        }
        if is_stuck && !target.is_daemon_set() {
            explanation.new_nodes = NewNodes::for_pod(&input, pending_pod, simulation.claims());
        }
        for unmodelled in unmodelled::of(cluster, pending_pod, target.interned, is_stuck) {
            explanation.is_partial |= unmodelled.often_decides;
            explanation.unmodelled.push(unmodelled.note);
        }
        explanation.replicas = target.wanted.map(|_| ReplicaFit {
            wanted: target.running + outcome.wanted,
            fit: target.running + outcome.placed.len(),
            running: target.running,
            placed: count_by_node(cluster, &outcome.placed),
            stuck: outcome
                .stuck
                .as_ref()
                .map(|stuck| NodeFit::of(cluster, &simulation, &near_misses, stuck)),
        });
    })?;
    explanation.unmodelled.extend(input.missing_runtime_class());
    if explanation.new_nodes.can_be_supplied() {
        explanation.unmodelled.push(
            "Whether one of that NodePool's machine types suits the pod, and is in stock.".into(),
        );
    }
    let given = input.namespace_defaults().node_selector;
    if !given.is_empty() && !explanation.fits() {
        let labels = short_list(given.iter().map(|(key, value)| format!("{key}={value}")));
        explanation
            .hints
            .push(format!("Its namespace's annotation adds {labels} to its nodeSelector."));
    }
    if !input.added_tolerations.is_empty() {
        let keys = short_list(input.added_tolerations.iter().map(|toleration| &toleration.key));
        explanation.hints.push(format!("It is taken to tolerate {keys}, since this cluster's pods are given a toleration for each extended resource, as by ExtendedResourceToleration."));
    }
    explanation.admission = admission;
    Ok(explanation)
}

impl NodeFit {
    fn of(
        cluster: &Cluster<'_>,
        simulation: &Simulation<'_, '_>,
        near_misses: &NearMisses<'_>,
        filtered: &FilterResult<'_>,
    ) -> Self {
        let affinity = RequiredNodeAffinity::of(simulation.choosing_spec());
        let is_singled_out = cluster.nodes().any(|(_, info)| !affinity.matches(&info.node));
        let judged = |id, _: &FilterFailure<'_>| {
            let failures = simulation.failures(id);
            let is_near_miss = |failure: &FilterFailure<'_>| matches!(failure, FilterFailure::UntoleratedTaint(taint) if near_misses.get(taint).is_some());
            let is_selected =
                || cluster.node_info(id).is_some_and(|info| affinity.matches(&info.node));
            let distance = match Distance::of(&failures) {
                _ if failures.iter().any(is_near_miss) && is_selected() => Distance::Meant(0),
                // A taint on the nodes that the pod picks out counts for less than the labels of all the others.
                Distance::Other(count) if is_singled_out && is_selected() => {
                    Distance::Other(count - 1)
                }
                distance => distance,
            };
            (simulation.spec_for(id), distance)
        };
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
                &filtered.rejected,
                usize::MAX,
                judged,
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
