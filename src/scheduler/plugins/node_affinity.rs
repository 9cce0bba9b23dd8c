//! `NodeAffinity`: the node must match the pod's `nodeSelector` and required node affinity.

use super::{CandidateNode, FilterPlugin};
use crate::api::RequiredNodeAffinity;
use crate::scheduler::{Cluster, FilterFailure, PendingPod};

pub struct NodeAffinityFilter<'a> {
    required: RequiredNodeAffinity<'a>,
}

impl<'a> FilterPlugin<'a> for NodeAffinityFilter<'a> {
    fn new(_: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        Self { required: RequiredNodeAffinity::of(&pod.spec) }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        (!self.required.matches(&node.info.node)).then_some(FilterFailure::NodeAffinity).into_iter()
    }
}
