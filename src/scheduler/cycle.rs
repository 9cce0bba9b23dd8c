//! Filters and scores the nodes for one pod, and places its replicas one after another.

use std::cmp::Reverse;
use std::collections::VecDeque;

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
    /// By [`NodeId`].
    placed_replicas: Vec<u32>,
    /// The nodes that may still take a replica. Each search goes on from where the last stopped.
    search_queue: VecDeque<NodeId>,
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
        let (node_count, start) = (cluster.nodes().len(), cluster.next_search_start.get());
        Self {
            cluster,
            pod,
            plugins: Plugins::new(cluster, pod),
            placed_replicas: vec![0; node_count],
            search_queue: (start..node_count).chain(0..start).collect(),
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

    /// Puts a replica on the node with the best score. A tie goes to the node with the fewest
    /// replicas, then the most free CPU, and then the fewest pods.
    pub fn place_next(&mut self) -> Option<NodeId> {
        let mut feasible = Vec::new();
        for _ in 0..self.search_queue.len() {
            let id = self.search_queue.pop_front()?;
            let Some(node) = self.candidate(id) else { continue };
            // Order does not matter here. These four filters are cheap, and reject the most nodes.
            let Plugins {
                taint_toleration, node_affinity, node_resources, topology_spread, ..
            } = &self.plugins;
            if !(taint_toleration.accepts(id, node.info)
                && node_affinity.accepts(id, node.info)
                && node_resources.accepts(node))
            {
                continue;
            }
            if topology_spread.filter(node).next().is_some() {
                self.search_queue.push_back(id);
                continue;
            }
            let failure = self.first_failure(id);
            if failure.as_ref().is_none_or(FilterFailure::may_clear_with_more_replicas) {
                self.search_queue.push_back(id);
            }
            feasible.extend(failure.is_none().then_some(id));
            if feasible.len() == FEASIBLE_NODES_TO_FIND {
                self.cluster.next_search_start.set(id);
                break;
            }
        }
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
        if let Some(count) = self.placed_replicas.get_mut(id) {
            *count += 1;
        }
        self.plugins.reserve(id);
    }

    fn candidate(&self, id: NodeId) -> Option<CandidateNode<'a>> {
        let (info, usage) = self.cluster.node_with_usage(id)?;
        Some(CandidateNode { id, info, usage, placed_replicas: *self.placed_replicas.get(id)? })
    }

    fn first_failure(&self, id: NodeId) -> Option<FilterFailure<'a>> {
        let unusable = self.plugins.volume_binding.unusable_claim();
        unusable.or_else(|| self.plugins.find_failure(self.candidate(id)?, |_| true))
    }

    fn score_nodes(&self, ids: &[NodeId]) -> Vec<(NodeId, i64)> {
        let raw_scores = |&id: &NodeId| {
            let node = &self.cluster.node_info(id)?.node;
            Some(RawScores::new(&self.pod.spec, node, self.plugins.inter_pod_affinity.score(id)))
        };
        let raw_scores: Vec<_> = ids.iter().filter_map(raw_scores).collect();
        ids.iter().copied().zip(score::totals(&raw_scores)).collect()
    }
}
