//! One pod against every node, and its replicas after it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use super::failure::{self, POD_COUNT};
use super::inter_pod_affinity::InterPodAffinity;
use super::score::{self, RawScores};
use super::topology_spread::TopologySpread;
use super::{Cluster, FilterFailure, InsufficientResource, NodeId, PendingPod, PodRef};
use crate::api::{
    CORDON_KEY, NAME_FIELD, NodeSelectorTerm, Operator, PodSpec, Quantity, RequiredNodeAffinity,
    TaintEffect, TaintPattern,
};
use crate::scheduler::NodeInfo;

const CORDON: TaintPattern<'static> =
    TaintPattern { key: CORDON_KEY, value: Some(""), effect: Some(TaintEffect::NoSchedule) };
/// In a large cluster the scheduler, too, stops looking once it has enough nodes to choose from.
const ENOUGH_TO_CHOOSE_FROM: usize = 100;

/// It leaves the cluster as it is, and keeps its own count of the replicas that it has placed.
pub struct SchedulingCycle<'a, 'c> {
    cluster: &'a Cluster<'c>,
    pending_pod: &'a PendingPod<'a>,
    affinity: RequiredNodeAffinity<'a>,
    /// The only nodes that the scheduler looks at, if the pod lists them.
    named: Option<BTreeSet<&'a str>>,
    spread: Vec<TopologySpread<'a>>,
    inter_pod_affinity: InterPodAffinity<'a, 'c>,
    /// By host.
    placed: Vec<u32>,
    /// Hosts that no later replica can fit either are dropped, and the search goes round the rest.
    candidates: VecDeque<NodeId>,
}

impl<'a, 'c: 'a> SchedulingCycle<'a, 'c> {
    pub fn new(cluster: &'a Cluster<'c>, pending_pod: &'a PendingPod<'a>) -> Self {
        let affinity = RequiredNodeAffinity::of(&pending_pod.spec);
        Self {
            cluster,
            pending_pod,
            named: named_nodes(&pending_pod.spec),
            spread: TopologySpread::all(cluster, pending_pod, &affinity),
            inter_pod_affinity: InterPodAffinity::new(cluster, &pending_pod.info),
            affinity,
            placed: vec![0; cluster.hosts.len()],
            candidates: (0..cluster.hosts.len()).collect(),
        }
    }

    /// Everything that keeps the pod off the node.
    pub fn failures(&self, id: NodeId) -> Vec<FilterFailure<'a>> {
        let mut all = Vec::new();
        self.find_failure(id, |failure| {
            all.push(failure.clone());
            false
        });
        all
    }

    /// The first misfit that `counts`, in the order of the scheduler's filters.
    pub fn find_failure(
        &self,
        id: NodeId,
        mut counts: impl FnMut(&FilterFailure<'a>) -> bool,
    ) -> Option<FilterFailure<'a>> {
        let (host, spec) = (self.cluster.host(id)?, &self.pending_pod.spec);
        let is_named = self.named.as_ref().is_none_or(|named| named.contains(&*host.node.name));
        let is_cordoned = host.is_cordoned && !spec.tolerates(CORDON);
        ((!is_named).then_some(FilterFailure::NotNamed).filter(&mut counts))
            .or_else(|| is_cordoned.then_some(FilterFailure::Cordoned).filter(&mut counts))
            .or_else(|| {
                spec.untolerated(&host.node).map(FilterFailure::UntoleratedTaint).find(&mut counts)
            })
            .or_else(|| {
                (!self.affinity.matches(&host.node))
                    .then_some(FilterFailure::NodeAffinity)
                    .filter(&mut counts)
            })
            .or_else(|| self.taken_port(id).filter(&mut counts))
            .or_else(|| self.shortages(id, host).filter(&mut counts))
            .or_else(|| {
                self.spread.iter().filter_map(|spread| spread.failure(id)).find(&mut counts)
            })
            .or_else(|| self.inter_pod_affinity.failures(id).find(&mut counts))
    }

    /// The nodes that fit with their scores, best first, and the first misfit of each other one.
    pub fn filter_nodes(&self) -> FilterResult<'a> {
        self.filter_nodes_by(|id| self.find_failure(id, |_| true))
    }

    /// The same, for a pod that only some of the filters apply to.
    pub fn filter_nodes_by(
        &self,
        first_failure: impl Fn(NodeId) -> Option<FilterFailure<'a>>,
    ) -> FilterResult<'a> {
        let (mut fitting, mut refused) = (Vec::new(), Vec::new());
        for (id, _) in self.cluster.hosts() {
            match first_failure(id) {
                None => fitting.push(id),
                Some(failure) => refused.push((id, failure)),
            }
        }
        let summary = fitting.is_empty().then(|| match &self.named {
            Some(named) if named.is_empty() => {
                failure::unavailable(refused.len(), "pod affinity terms conflict")
            }
            _ => failure::summary(refused.iter().map(|(_, failure)| failure)),
        });
        let mut ranked = self.scored(&fitting);
        ranked.sort_by_key(|(_, score)| Reverse(*score));
        FilterResult { ranked, refused, summary }
    }

    /// Puts a replica on the best node, and among equals on the one with the fewest pods.
    pub fn place_next(&mut self) -> Option<NodeId> {
        let mut fitting = Vec::new();
        for _ in 0..self.candidates.len() {
            let id = self.candidates.pop_front()?;
            // Spread is asked first here, since it is the cheapest and may refuse most nodes.
            let by_spread = self.spread.iter().find_map(|spread| spread.failure(id));
            let failure = by_spread.or_else(|| self.find_failure(id, |_| true));
            if matches!(
                failure,
                None | Some(FilterFailure::MaxSkew { .. } | FilterFailure::PodAffinity(_))
            ) {
                self.candidates.push_back(id);
            }
            fitting.extend(failure.is_none().then_some(id));
            if fitting.len() == ENOUGH_TO_CHOOSE_FROM {
                break;
            }
        }
        let pods = |id: NodeId| self.cluster.hosts.get(id).map(|(_, usage)| usage.pods);
        let order =
            |&(id, score): &(NodeId, i64)| (Reverse(score), self.placed_on(id), pods(id), id);
        let (best, _) = self.scored(&fitting).into_iter().min_by_key(order)?;
        self.place(best);
        Some(best)
    }

    /// Counts a replica on this node, whether or not it fits.
    pub fn place(&mut self, id: NodeId) {
        self.placed.get_mut(id).into_iter().for_each(|count| *count += 1);
        self.spread.iter_mut().for_each(|spread| spread.place(id));
        self.inter_pod_affinity.place(id);
    }

    fn placed_on(&self, id: NodeId) -> u32 {
        self.placed.get(id).copied().unwrap_or(0)
    }

    fn taken_port(&self, id: NodeId) -> Option<FilterFailure<'a>> {
        let (info, (_, usage)) = (&self.pending_pod.info, self.cluster.hosts.get(id)?);
        let replica =
            (self.placed_on(id) > 0).then_some(PodRef { namespace: info.namespace, name: None });
        info.scheduling.host_ports.iter().find_map(|wanted| {
            let holder = usage.ports.iter().find(|(taken, _)| taken.collides_with(wanted));
            Some(FilterFailure::HostPortTaken(
                wanted,
                holder.map(|(_, pod_ref)| *pod_ref).or(replica)?,
            ))
        })
    }

    fn shortages(&self, id: NodeId, host: &'a NodeInfo) -> Option<FilterFailure<'a>> {
        let ((_, usage), placed) = (self.cluster.hosts.get(id)?, self.placed_on(id));
        let requests =
            self.pending_pod.info.scheduling.requests.iter().map(|(resource, wanted)| {
                (
                    &**resource,
                    *wanted,
                    usage.requested.get(&**resource).copied().unwrap_or_default(),
                )
            });
        let shortage = |(resource, wanted, taken): (&'a str, Quantity, Quantity)| {
            let room = host.allocatable.get(resource).copied().unwrap_or_default();
            let room = room.as_counted(resource);
            let free = room - taken - wanted.times(placed);
            (wanted > free).then_some(InsufficientResource { resource, wanted, free })
        };
        let a_place = (POD_COUNT, Quantity::ONE, Quantity::ONE.times(usage.pods));
        let shortages: Vec<_> =
            [a_place].into_iter().chain(requests).filter_map(shortage).collect();
        (!shortages.is_empty()).then_some(FilterFailure::InsufficientResources(shortages))
    }

    fn scored(&self, ids: &[NodeId]) -> Vec<(NodeId, i64)> {
        let spec = &self.pending_pod.spec;
        let raw_scores = |&id: &NodeId| {
            let node = &self.cluster.host(id)?.node;
            let soft =
                node.taints.iter().filter(|taint| taint.effect == TaintEffect::PreferNoSchedule);
            let met = spec.preferred_terms().iter().filter(|term| term.preference.matches(node));
            Some(RawScores {
                taints: soft.map(|taint| i64::from(!spec.tolerates(taint.exactly()))).sum(),
                node_affinity: met.map(|term| i64::from(term.weight)).sum(),
                pod_affinity: self.inter_pod_affinity.score(id),
            })
        };
        let raw: Vec<_> = ids.iter().filter_map(raw_scores).collect();
        ids.iter().copied().zip(score::scores(&raw)).collect()
    }
}

/// Every node's answer to one pod.
pub struct FilterResult<'a> {
    pub ranked: Vec<(NodeId, i64)>,
    pub refused: Vec<(NodeId, FilterFailure<'a>)>,
    /// The scheduler's sentence, if no node fits.
    pub summary: Option<String>,
}

/// Unlike [`RequiredNodeAffinity::named_nodes`], this gives up at an empty term, as the scheduler does.
fn named_nodes<'a>(spec: &'a PodSpec<'a>) -> Option<BTreeSet<&'a str>> {
    let of_term = |term: &'a NodeSelectorTerm<'a>| {
        let lists = term
            .match_fields
            .iter()
            .filter(|one| *one.key == *NAME_FIELD && one.operator == Operator::In);
        lists
            .map(|list| list.values.iter().map(|name| &**name).collect::<BTreeSet<_>>())
            .reduce(|a, b| &a & &b)
    };
    let by_term: Vec<_> = spec.required_terms().iter().map(of_term).collect::<Option<_>>()?;
    (!by_term.is_empty()).then(|| by_term.into_iter().flatten().collect())
}
