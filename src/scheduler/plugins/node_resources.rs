//! `NodeResourcesFit`: the pod's requests, and one more pod, must fit in what is left of the node's
//! `allocatable`. A resource that a DeviceClass names is left to dynamic resource allocation, on nodes that
//! do not list it.

use super::{CandidateNode, FilterPlugin};
use crate::api::Quantity;
use crate::scheduler::failure::PODS_RESOURCE;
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
}

impl<'a> FilterPlugin<'a> for NodeResourcesFit<'a> {
    fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        let stated = pod.info.scheduling.requests.iter().map(|(name, amount)| (&**name, *amount));
        let request = |(resource, requested)| ResourceRequest {
            resource,
            requested,
            free: cluster.free(resource),
            is_met_by_dra: cluster.is_met_by_dra(resource),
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
        (!self.accepts(node))
            .then(|| FilterFailure::InsufficientResources(unmet().map(insufficient).collect()))
            .into_iter()
    }
}

impl NodeResourcesFit<'_> {
    pub fn accepts(&self, node: CandidateNode<'_>) -> bool {
        self.requests.iter().all(|request| request.is_met_on(node))
    }
}

impl ResourceRequest<'_> {
    fn is_met_on(&self, node: CandidateNode<'_>) -> bool {
        self.requested <= self.free_on(node) || self.is_met_by_dra && self.is_absent_from(node)
    }

    fn free_on(&self, node: CandidateNode<'_>) -> Quantity {
        self.free.get(node.id).copied().unwrap_or_default()
            - self.requested.times(node.placed_replicas)
    }

    fn is_absent_from(&self, node: CandidateNode<'_>) -> bool {
        node.info.allocatable.get(self.resource).is_none_or(|amount| *amount == Quantity::ZERO)
    }
}
