//! `NodeResourcesFit`: the pod's requests, and one more pod, must fit in what is left of the node's
//! `allocatable`. A resource that a DeviceClass names is left to dynamic resource allocation, on nodes that
//! do not list it.

use super::{CandidateNode, FilterPlugin};
use crate::api::{Quantity, ResourceList};
use crate::scheduler::failure::PODS_RESOURCE;
use crate::scheduler::{Cluster, FilterFailure, InsufficientResource, PendingPod};

pub struct NodeResourcesFit<'a> {
    cluster: &'a Cluster<'a>,
    requests: &'a ResourceList<'a>,
}

impl<'a> FilterPlugin<'a> for NodeResourcesFit<'a> {
    fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        Self { cluster, requests: &pod.info.scheduling.requests }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        let CandidateNode { info, usage, placed_replicas, .. } = node;
        let check = |resource: &'a str, requested: Quantity, used: Quantity| {
            let allocatable = info.allocatable.get(resource).copied().unwrap_or_default();
            let free = allocatable.as_counted(resource) - used - requested.times(placed_replicas);
            let is_absent = allocatable == Quantity::ZERO;
            let is_left_to_dra = || is_absent && self.cluster.is_met_by_dra(resource);
            (requested > free && !is_left_to_dra()).then_some(InsufficientResource {
                resource,
                requested,
                free,
                is_absent,
            })
        };
        let pod_count = check(PODS_RESOURCE, Quantity::ONE, Quantity::ONE.times(usage.pods));
        let others = self.requests.iter().filter_map(|(resource, requested)| {
            let used = usage.requested.get(&**resource).copied().unwrap_or_default();
            check(resource, *requested, used)
        });
        let insufficient: Vec<_> = pod_count.into_iter().chain(others).collect();
        (!insufficient.is_empty())
            .then_some(FilterFailure::InsufficientResources(insufficient))
            .into_iter()
    }
}
