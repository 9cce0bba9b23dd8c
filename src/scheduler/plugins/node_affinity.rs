//! `NodeAffinity`: the node must match the pod's `nodeSelector` and required node affinity.

use super::{CandidateNode, FilterPlugin};
use crate::api::RequiredNodeAffinity;
use crate::scheduler::node_answers::{NodeAnswers, NodeSet};
use crate::scheduler::{Cluster, FilterFailure, NodeId, NodeInfo, PendingPod};

pub struct NodeAffinityFilter<'a> {
    required: RequiredNodeAffinity<'a>,
    is_matched: NodeAnswers,
}

impl<'a> FilterPlugin<'a> for NodeAffinityFilter<'a> {
    fn new(cluster: &'a Cluster<'a>, PendingPod { spec, .. }: &'a PendingPod<'a>) -> Self {
        let question = ("matches", &spec.node_selector, spec.required_terms());
        Self {
            required: RequiredNodeAffinity::of(spec),
            is_matched: cluster.answers.answers_to(question),
        }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        (!self.accepts(node.id, node.info)).then_some(FilterFailure::NodeAffinity).into_iter()
    }

    fn rule_out(&self, nodes: &mut NodeSet) {
        self.is_matched.rule_out(nodes);
    }
}

impl NodeAffinityFilter<'_> {
    pub fn accepts(&self, id: NodeId, info: &NodeInfo) -> bool {
        self.is_matched.get_or(id, || self.required.matches(&info.node))
    }
}
