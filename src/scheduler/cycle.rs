//! Filters and scores the nodes for one pod, and places its replicas one after another.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::node_answers::NodeSet;
use super::plugins::{CandidateNode, FilterPlugin, Plugins};
use super::score::{self, RawScores};
use super::{Cluster, FilterFailure, NodeId, PendingPod, PodClaim, failure};

/// The search for a replica's node stops at this many, like kube-scheduler's in a large cluster.
const FEASIBLE_NODES_TO_FIND: usize = 100;

/// Schedules one pod and its replicas. It counts those it places, and adds none to the cluster.
pub struct SchedulingCycle<'a> {
    cluster: &'a Cluster<'a>,
    pod: &'a PendingPod<'a>,
    plugins: Plugins<'a>,
    placed_replicas: BTreeMap<NodeId, u32>,
    /// The nodes that may still take a replica.
    open_nodes: NodeSet,
    /// Each search goes on from where the last stopped.
    search_start: NodeId,
}

/// The result of filtering every node for one pod.
pub struct FilterResult<'a> {
    /// The feasible nodes with their scores, best first.
    pub ranked: Vec<(NodeId, i64)>,
    /// Every other node, with its first failure.
    pub rejected: Vec<(NodeId, FilterFailure<'a>)>,
    /// The message of the `FailedScheduling` event, if no node is feasible.
    pub summary: Option<String>,
}

impl<'a> SchedulingCycle<'a> {
    pub fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        let mut open_nodes = NodeSet::with_capacity(cluster.nodes().len());
        open_nodes.insert_range(..);
        Self {
            cluster,
            pod,
            plugins: Plugins::new(cluster, pod),
            placed_replicas: BTreeMap::new(),
            open_nodes,
            search_start: cluster.next_search_start.get(),
        }
    }

    /// Everything that keeps the pod off the node, in the order of the filters.
    pub fn failures(&self, id: NodeId) -> Vec<FilterFailure<'a>> {
        let mut failures = Vec::from_iter(self.plugins.volume_binding.unusable_claim());
        if let Some(node) = self.candidate(id) {
            self.plugins.find_failure(node, |failure| {
                failures.push(failure.clone());
                false
            });
        }
        failures
    }

    /// The volume claims of the next replica.
    pub fn claims(&self) -> &[PodClaim<'a>] {
        self.plugins.volume_binding.claims()
    }

    /// Runs the filters on every node, and scores the nodes that pass.
    pub fn filter_nodes(&self) -> FilterResult<'a> {
        self.filter_nodes_by(|id| self.first_failure(id))
    }

    /// Like [`Self::filter_nodes`], for a pod that only some of the filters apply to.
    pub fn filter_nodes_by(
        &self,
        first_failure: impl Fn(NodeId) -> Option<FilterFailure<'a>>,
    ) -> FilterResult<'a> {
        let (mut feasible, mut rejected) = (Vec::new(), Vec::new());
        for (id, _) in self.cluster.nodes() {
            match first_failure(id) {
                None => feasible.push(id),
                Some(failure) => rejected.push((id, failure)),
            }
        }
        let summary = feasible.is_empty().then(|| {
            if self.plugins.node_affinity_pre_filter.has_conflict() {
                // kube-scheduler says "pod affinity" here, though it means node affinity.
                failure::no_nodes_available(rejected.len(), "pod affinity terms conflict")
            } else if let Some(unusable) = self.plugins.volume_binding.unusable_claim() {
                failure::no_nodes_available(rejected.len(), &unusable.reasons().concat())
            } else {
                failure::summary(rejected.iter().map(|(_, failure)| failure))
            }
        });
        let mut ranked = self.score_nodes(&feasible);
        ranked.sort_by_key(|(_, score)| Reverse(*score));
        FilterResult { ranked, rejected, summary }
    }

    /// Puts a replica on the best of the next nodes that it fits.
    pub fn place_next(&mut self) -> Option<NodeId> {
        self.place_on_best_of(FEASIBLE_NODES_TO_FIND)
    }

    /// Puts a replica on the best of all the nodes that it fits.
    pub fn place_on_best(&mut self) -> Option<NodeId> {
        self.place_on_best_of(usize::MAX)
    }

    /// A tie in score goes to the node with the fewest replicas, then the most free CPU, and then the
    /// fewest pods.
    fn place_on_best_of(&mut self, count: usize) -> Option<NodeId> {
        let feasible = self.find_feasible_nodes(count);
        let free_cpu = self.cluster.free("cpu");
        let rank = |&(id, score): &(NodeId, i64)| {
            let load = self
                .candidate(id)
                .map(|node| (node.placed_replicas, Reverse(free_cpu.get(id)), node.usage.pods));
            (Reverse(score), load, id)
        };
        let (best, _) = self.score_nodes(&feasible).into_iter().min_by_key(rank)?;
        self.place(best);
        Some(best)
    }

    /// Counts a replica on this node, whether or not it fits.
    pub fn place(&mut self, id: NodeId) {
        *self.placed_replicas.entry(id).or_default() += 1;
        self.plugins.reserve(id);
    }

    /// Up to `count` of the nodes that the next replica fits.
    fn find_feasible_nodes(&mut self, count: usize) -> Vec<NodeId> {
        let mut earlier = self.open_nodes.clone();
        self.plugins.rule_out(&mut earlier);
        let (mut later, mut feasible) = (earlier.clone(), Vec::new());
        let start = self.search_start.min(earlier.len());
        later.remove_range(..start);
        earlier.remove_range(start..);
        for id in later.ones().chain(earlier.ones()) {
            let Some(node) = self.candidate(id) else { continue };
            // This filter is cheap, and may reject the same nodes for one replica after another.
            if self.plugins.topology_spread.filter(node).next().is_some() {
                continue;
            }
            match self.first_failure(id) {
                None => feasible.push(id),
                Some(failure) if failure.may_clear_with_more_replicas() => {}
                Some(_) => self.open_nodes.remove(id),
            }
            if feasible.len() == count {
                self.search_start = id + 1;
                self.cluster.next_search_start.set(id);
                break;
            }
        }
        feasible
    }

    fn candidate(&self, id: NodeId) -> Option<CandidateNode<'a>> {
        let (info, usage) = self.cluster.node_with_usage(id)?;
        let placed_replicas = self.placed_replicas.get(&id).copied().unwrap_or(0);
        Some(CandidateNode { id, info, usage, placed_replicas })
    }

    fn first_failure(&self, id: NodeId) -> Option<FilterFailure<'a>> {
        let unusable = self.plugins.volume_binding.unusable_claim();
        unusable.or_else(|| self.plugins.find_failure(self.candidate(id)?, |_| true))
    }

    fn score_nodes(&self, ids: &[NodeId]) -> Vec<(NodeId, i64)> {
        let raw_scores = |&id: &NodeId| {
            let (spec, pod_affinity) = (&self.pod.spec, self.plugins.inter_pod_affinity.score(id));
            if spec.preferred_terms().is_empty() && !self.cluster.with_soft_taints.contains(id) {
                return Some(RawScores::of_pod_affinity(pod_affinity));
            }
            Some(RawScores::new(spec, &self.cluster.node_info(id)?.node, pod_affinity))
        };
        let raw_scores: Vec<_> = ids.iter().filter_map(raw_scores).collect();
        ids.iter().copied().zip(score::totals(&raw_scores)).collect()
    }
}
