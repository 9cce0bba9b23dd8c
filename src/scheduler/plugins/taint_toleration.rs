//! `TaintToleration`: the pod must tolerate each of the node's `NoSchedule` and `NoExecute` taints.

use super::{CandidateNode, FilterPlugin};
use crate::api::PodSpec;
use crate::scheduler::node_answers::{NodeAnswers, NodeSet};
use crate::scheduler::{Cluster, FilterFailure, NodeId, NodeInfo, PendingPod};

pub struct TaintToleration<'a> {
    spec: &'a PodSpec<'a>,
    is_tolerated: NodeAnswers,
}

impl<'a> FilterPlugin<'a> for TaintToleration<'a> {
    fn new(cluster: &'a Cluster<'a>, PendingPod { spec, .. }: &'a PendingPod<'a>) -> Self {
        Self { spec, is_tolerated: cluster.answers.answers_to(("tolerates", &spec.tolerations)) }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        let untolerated =
            (!self.accepts(node.id, node.info)).then(|| self.spec.untolerated(&node.info.node));
        untolerated.into_iter().flatten().map(FilterFailure::UntoleratedTaint)
    }

    fn rule_out(&self, nodes: &mut NodeSet) {
        self.is_tolerated.rule_out(nodes);
    }
}

impl TaintToleration<'_> {
    pub fn accepts(&self, id: NodeId, info: &NodeInfo) -> bool {
        self.is_tolerated.get_or(id, || self.spec.untolerated(&info.node).next().is_none())
    }
}
