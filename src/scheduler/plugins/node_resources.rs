//! `NodeResourcesFit`: the pod's requests, and one more pod, must fit in what is left of the node's
//! `allocatable`. A resource that a DeviceClass names is left to dynamic resource allocation, on nodes that
//! do not list it.

use super::{CandidateNode, FilterPlugin};
use crate::api::Quantity;
use crate::scheduler::failure::PODS_RESOURCE;
use crate::scheduler::node_answers::{NodeAnswers, NodeSet};
use crate::scheduler::{Cluster, FilterFailure, InsufficientResource, PendingPod};

pub struct NodeResourcesFit<'a> {
    requests: Vec<ResourceRequest<'a>>,
}

struct ResourceRequest<'a> {
    resource: &'a str,
    requested: Quantity,
    /// By `NodeId`.
    free: &'a [Quantity],
    is_met_by_dra: bool,
    /// Holds only the nodes that lack room, since one that has it may yet fill up.
    has_room: NodeAnswers,
}

impl<'a> FilterPlugin<'a> for NodeResourcesFit<'a> {
    fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        let stated = pod.info.scheduling.requests.iter().map(|(name, amount)| (&**name, *amount));
        let request = |(resource, requested): (_, Quantity)| ResourceRequest {
            resource,
            requested,
            free: cluster.free(resource),
            is_met_by_dra: cluster.is_met_by_dra(resource),
            has_room: cluster.answers.answers_to(("has room", resource, requested.to_string())),
        };
        let requests = [(PODS_RESOURCE, Quantity::ONE)].into_iter().chain(stated).map(request);
        Self { requests: requests.collect() }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        let insufficient = |request: &ResourceRequest<'a>| InsufficientResource {
            resource: request.resource,
            requested: request.requested,
            free: request.free_on(node),
            is_absent: request.is_absent_from(node),
        };
        let unmet = || self.requests.iter().filter(|request| !request.is_met_on(node));
        let fits = unmet().next().is_none();
        (!fits)
            .then(|| FilterFailure::InsufficientResources(unmet().map(insufficient).collect()))
            .into_iter()
    }

    fn rule_out(&self, nodes: &mut NodeSet) {
        self.requests.iter().for_each(|request| request.has_room.rule_out(nodes));
    }
}

impl ResourceRequest<'_> {
    fn is_met_on(&self, node: CandidateNode<'_>) -> bool {
        let is_met =
            self.requested <= self.free_on(node) || self.is_met_by_dra && self.is_absent_from(node);
        // The replicas of one cycle may never be added to the cluster.
        if !is_met && node.placed_replicas == 0 {
            self.has_room.set(node.id, false);
        }
        is_met
    }

    fn free_on(&self, node: CandidateNode<'_>) -> Quantity {
        let free = self.free.get(node.id).copied().unwrap_or_default();
        match node.placed_replicas {
            0 => free,
            replicas => free - self.requested.times(replicas),
        }
    }

    fn is_absent_from(&self, node: CandidateNode<'_>) -> bool {
        node.info.allocatable.get(self.resource).is_none_or(|amount| *amount == Quantity::ZERO)
    }
}
