//! Topology spread: no domain may get more than `maxSkew` ahead of the emptiest.

use super::topology::PerDomain;
use super::{Cluster, FilterFailure, NodeId, PendingPod};
use crate::api::{
    NodeInclusionPolicy, RequiredNodeAffinity, TopologySpreadConstraint, WhenUnsatisfiable,
};

/// The counts for one `DoNotSchedule` constraint.
pub(super) struct TopologySpread<'a> {
    constraint: &'a TopologySpreadConstraint<'a>,
    /// `None` for a domain with no node that counts.
    counts: PerDomain<Option<u32>>,
    /// By host: whether the pods there count.
    is_counted: Vec<bool>,
    selects_itself: bool,
    counts_itself: bool,
    domains: usize,
    least: u32,
}

impl<'a> TopologySpread<'a> {
    pub fn all(
        cluster: &'a Cluster<'_>,
        pending_pod: &'a PendingPod<'a>,
        affinity: &RequiredNodeAffinity<'_>,
    ) -> Vec<Self> {
        let PendingPod { info, spec } = pending_pod;
        let hard = || {
            info.scheduling
                .spread
                .iter()
                .filter(|one| one.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule)
        };
        let topologies: Vec<_> = hard().map(|one| cluster.topology(&one.topology_key)).collect();
        let count = |constraint: &'a TopologySpreadConstraint<'a>| {
            let counts_there = |(id, host): (NodeId, &crate::scheduler::NodeInfo)| {
                topologies.iter().all(|topology| topology.has(id))
                    && (constraint.node_affinity_policy == Some(NodeInclusionPolicy::Ignore)
                        || affinity.matches(&host.node))
                    && (constraint.node_taints_policy != Some(NodeInclusionPolicy::Honor)
                        || spec.untolerated(&host.node).next().is_none())
            };
            let peers = constraint.peers(&info.labels);
            let selects_itself = peers.as_ref().is_some_and(|peers| peers.matches(&info.labels));
            // An empty selector matches the pod itself, but counts no other.
            let peers = peers.filter(|peers| !peers.is_empty());
            let mut spread = Self {
                constraint,
                counts: PerDomain::new(cluster.topology(&constraint.topology_key)),
                is_counted: cluster.hosts().map(counts_there).collect(),
                selects_itself,
                counts_itself: selects_itself && peers.is_some(),
                domains: 0,
                least: 0,
            };
            (0..cluster.hosts.len()).for_each(|host| spread.add(host, 0));
            let groups = cluster.groups_in(info.namespace);
            let matching = groups.filter(|group| {
                peers.as_ref().is_some_and(|peers| peers.matches(&group.info.labels))
            });
            for assigned_pod in
                matching.flat_map(|group| &group.assigned_pods).filter(|one| !one.is_terminating)
            {
                spread.add(assigned_pod.host, 1);
            }
            spread.domains = spread.counts.values().iter().flatten().count();
            spread.find_least();
            spread
        };
        hard().map(count).collect()
    }

    pub fn failure(&self, host: NodeId) -> Option<FilterFailure<'a>> {
        let Self { constraint, least, domains, .. } = *self;
        let Some(here) = self.counts.at(host) else {
            return Some(FilterFailure::MissingTopologyLabel(constraint));
        };
        let here = here.unwrap_or(0);
        let skew = (here + u32::from(self.selects_itself)).saturating_sub(least);
        (skew > constraint.max_skew).then_some(FilterFailure::MaxSkew {
            constraint,
            here,
            least,
            domains,
        })
    }

    /// Counts one more of the applicant's kind.
    pub fn place(&mut self, host: NodeId) {
        let was_least = self.counts.at(host) == Some(&Some(self.least));
        self.add(host, u32::from(self.counts_itself));
        if was_least && !self.counts.values().contains(&Some(self.least)) {
            self.find_least();
        }
    }

    fn add(&mut self, host: NodeId, pods: u32) {
        if self.is_counted.get(host) == Some(&true)
            && let Some(count) = self.counts.at_mut(host)
        {
            *count.get_or_insert(0) += pods;
        }
    }

    fn find_least(&mut self) {
        let has_enough_domains = self.domains >= self.constraint.min_domains.unwrap_or(1);
        let least = self.counts.values().iter().flatten().min().filter(|_| has_enough_domains);
        self.least = least.copied().unwrap_or(0);
    }
}
