//! `NodeUnschedulable`: a cordoned node takes only pods that tolerate the cordon's taint.

use super::{CandidateNode, FilterPlugin};
use crate::api::{CORDON_KEY, TaintEffect, TaintPattern};
use crate::scheduler::node_answers::NodeSet;
use crate::scheduler::{Cluster, FilterFailure, PendingPod};

const CORDON_TAINT: TaintPattern<'static> =
    TaintPattern { key: CORDON_KEY, value: Some(""), effect: Some(TaintEffect::NoSchedule) };

pub struct NodeUnschedulable<'a> {
    /// `None` for a pod that tolerates a cordon.
    cordoned: Option<&'a NodeSet>,
}

impl<'a> FilterPlugin<'a> for NodeUnschedulable<'a> {
    fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        Self { cordoned: (!pod.spec.tolerates(CORDON_TAINT)).then_some(&cluster.cordoned) }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        let is_rejected = self.cordoned.is_some_and(|cordoned| cordoned.contains(node.id));
        is_rejected.then_some(FilterFailure::Cordoned).into_iter()
    }
}
