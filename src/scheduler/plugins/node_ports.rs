//! `NodePorts`: each of the pod's host ports must be free on the node.

use super::{CandidateNode, FilterPlugin};
use crate::api::HostPort;
use crate::scheduler::{Cluster, FilterFailure, PendingPod, PodRef};

pub struct NodePorts<'a> {
    namespace: &'a str,
    host_ports: &'a [HostPort<'a>],
}

impl<'a> FilterPlugin<'a> for NodePorts<'a> {
    fn new(_: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        Self { namespace: pod.info.namespace, host_ports: &pod.info.scheduling.host_ports }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        // An earlier replica on this node holds every one of the ports.
        let replica =
            (node.placed_replicas > 0).then_some(PodRef { namespace: self.namespace, name: None });
        let first_conflict = self.host_ports.iter().find_map(|port| {
            let used = node.usage.host_ports.iter().find(|(used, _)| used.conflicts_with(port));
            let holder = used.map(|(_, holder)| *holder).or(replica)?;
            Some(FilterFailure::HostPortTaken(port, holder))
        });
        first_conflict.into_iter()
    }
}
