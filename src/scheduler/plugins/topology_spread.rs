//! `PodTopologySpread`: with the pod added, a domain may hold at most `maxSkew` more matching pods
//! than the emptiest one. With zones at 2, 1 and 1 and `maxSkew: 1`, the first zone is rejected.
//!
//! Only `DoNotSchedule` constraints filter.

use std::rc::Rc;

use super::node_affinity::NodeAffinityFilter;
use super::taint_toleration::TaintToleration;
use super::{CandidateNode, FilterPlugin};
use crate::api::{NodeInclusionPolicy, TopologySpreadConstraint};
use crate::scheduler::node_answers::NodeSet;
use crate::scheduler::topology::{PerDomain, Topology};
use crate::scheduler::{Cluster, FilterFailure, NodeId, PendingPod};

pub struct PodTopologySpread<'a> {
    constraints: Vec<ConstraintCounts<'a>>,
}

impl<'a> FilterPlugin<'a> for PodTopologySpread<'a> {
    fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        let count = |constraint| ConstraintCounts::new(cluster, pod, constraint);
        Self { constraints: pod.info.scheduling.hard_spread().map(count).collect() }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        self.constraints.iter().filter_map(move |counts| counts.failure(node.id))
    }

    fn rule_out(&self, nodes: &mut NodeSet) {
        for counts in &self.constraints {
            counts.matching_pods.rule_out(nodes, |pods| counts.is_too_many(pods.unwrap_or(0)));
        }
    }

    fn reserve(&mut self, node_id: NodeId) {
        self.constraints.iter_mut().for_each(|counts| counts.reserve(node_id));
    }
}

/// How many pods one constraint selects in each domain.
struct ConstraintCounts<'a> {
    constraint: &'a TopologySpreadConstraint<'a>,
    /// `None` for a domain with no eligible node.
    matching_pods: PerDomain<Option<u32>>,
    /// Pods on other nodes are not counted.
    eligible_nodes: EligibleNodes<'a>,
    /// Whether the selector matches the pending pod, which then adds one to the skew.
    selects_self: bool,
    /// Whether a replica is counted once it is placed.
    counts_replicas: bool,
    eligible_domains: usize,
    /// The count of the emptiest eligible domain, or zero if there are fewer than `minDomains`.
    global_minimum: u32,
}

impl<'a> ConstraintCounts<'a> {
    fn new(
        cluster: &'a Cluster<'a>,
        pod: &'a PendingPod<'a>,
        constraint: &'a TopologySpreadConstraint<'a>,
    ) -> Self {
        let labels = &pod.info.labels;
        let selector = constraint.selector_for(labels);
        let selects_self = selector.as_ref().is_some_and(|selector| selector.matches(labels));
        // In kube-scheduler an empty selector matches the pending pod, but counts no assigned one.
        let selector = selector.filter(|selector| !selector.is_empty());
        let mut counts = Self {
            constraint,
            matching_pods: PerDomain::new(cluster.topology(&constraint.topology_key)),
            eligible_nodes: EligibleNodes::new(cluster, pod, constraint),
            selects_self,
            counts_replicas: selects_self && selector.is_some(),
            eligible_domains: 0,
            global_minimum: 0,
        };
        // An eligible domain takes part in the minimum even if it has no pods.
        for (node_id, _) in cluster.nodes() {
            if counts.eligible_domains == counts.matching_pods.values().len() {
                break;
            }
            counts.add(node_id, 0);
        }
        let selected = cluster.groups_in(pod.info.namespace).filter(|group| {
            selector.as_ref().is_some_and(|selector| selector.matches(&group.labels()))
        });
        for assigned_pod in selected.flat_map(|group| &group.assigned_pods) {
            if !assigned_pod.is_terminating {
                counts.add(assigned_pod.node_id, 1);
            }
        }
        counts.update_global_minimum();
        counts
    }

    fn failure(&self, node_id: NodeId) -> Option<FilterFailure<'a>> {
        let Self { constraint, global_minimum, eligible_domains, .. } = *self;
        let Some(matching_pods) = self.matching_pods.at(node_id) else {
            return Some(FilterFailure::MissingTopologyLabel(constraint));
        };
        let matching_pods = matching_pods.unwrap_or(0);
        self.is_too_many(matching_pods).then_some(FilterFailure::MaxSkew {
            constraint,
            matching_pods,
            global_minimum,
            eligible_domains,
        })
    }

    /// Whether a domain with this many matching pods has no room for the pending one.
    fn is_too_many(&self, matching_pods: u32) -> bool {
        let with_it = matching_pods + u32::from(self.selects_self);
        with_it.saturating_sub(self.global_minimum) > self.constraint.max_skew
    }

    fn reserve(&mut self, node_id: NodeId) {
        let minimum = Some(self.global_minimum);
        let was_at_minimum = self.matching_pods.at(node_id) == Some(&minimum);
        self.add(node_id, u32::from(self.counts_replicas));
        if was_at_minimum && !self.matching_pods.values().contains(&minimum) {
            self.update_global_minimum();
        }
    }

    fn add(&mut self, node_id: NodeId, pods: u32) {
        if self.eligible_nodes.contains(node_id)
            && let Some(count) = self.matching_pods.at_mut(node_id)
        {
            self.eligible_domains += usize::from(count.is_none());
            *count.get_or_insert(0) += pods;
        }
    }

    fn update_global_minimum(&mut self) {
        let has_min_domains = self.eligible_domains >= self.constraint.min_domains.unwrap_or(1);
        let minimum = self.matching_pods.values().iter().flatten().min();
        self.global_minimum = minimum.filter(|_| has_min_domains).copied().unwrap_or(0);
    }
}

/// The nodes that have the topology keys of all the pod's hard constraints, and pass one
/// constraint's `nodeAffinityPolicy` and `nodeTaintsPolicy`.
struct EligibleNodes<'a> {
    cluster: &'a Cluster<'a>,
    topologies: Vec<Rc<Topology>>,
    affinity: Option<NodeAffinityFilter<'a>>,
    taints: Option<TaintToleration<'a>>,
}

impl<'a> EligibleNodes<'a> {
    fn new(
        cluster: &'a Cluster<'a>,
        pod: &'a PendingPod<'a>,
        constraint: &TopologySpreadConstraint<'_>,
    ) -> Self {
        let honors_affinity = constraint.node_affinity_policy != Some(NodeInclusionPolicy::Ignore);
        let honors_taints = constraint.node_taints_policy == Some(NodeInclusionPolicy::Honor);
        Self {
            cluster,
            topologies: pod
                .info
                .scheduling
                .hard_spread()
                .map(|constraint| cluster.topology(&constraint.topology_key))
                .collect(),
            affinity: honors_affinity.then(|| FilterPlugin::new(cluster, pod)),
            taints: honors_taints.then(|| FilterPlugin::new(cluster, pod)),
        }
    }

    fn contains(&self, id: NodeId) -> bool {
        self.cluster.node_info(id).is_some_and(|info| {
            self.topologies.iter().all(|topology| topology.contains(id))
                && self.affinity.as_ref().is_none_or(|affinity| affinity.accepts(id, info))
                && self.taints.as_ref().is_none_or(|taints| taints.accepts(id, info))
        })
    }
}
