//! `TaintToleration`: the pod must tolerate each of the node's `NoSchedule` and `NoExecute` taints.

use super::{CandidateNode, FilterPlugin};
use crate::api::PodSpec;
use crate::scheduler::{Cluster, FilterFailure, PendingPod};

pub struct TaintToleration<'a> {
    spec: &'a PodSpec<'a>,
}

impl<'a> FilterPlugin<'a> for TaintToleration<'a> {
    fn new(_: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        Self { spec: &pod.spec }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        self.spec.untolerated(&node.info.node).map(FilterFailure::UntoleratedTaint)
    }
}
