//! `NodeUnschedulable`: a cordoned node takes only pods that tolerate the cordon's taint.

use super::{CandidateNode, FilterPlugin};
use crate::api::{CORDON_KEY, PodSpec, TaintEffect, TaintPattern};
use crate::scheduler::{Cluster, FilterFailure, PendingPod};

const CORDON_TAINT: TaintPattern<'static> =
    TaintPattern { key: CORDON_KEY, value: Some(""), effect: Some(TaintEffect::NoSchedule) };

pub struct NodeUnschedulable<'a> {
    spec: &'a PodSpec<'a>,
}

impl<'a> FilterPlugin<'a> for NodeUnschedulable<'a> {
    fn new(_: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        Self { spec: &pod.spec }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        let is_rejected = node.info.is_cordoned && !self.spec.tolerates(CORDON_TAINT);
        is_rejected.then_some(FilterFailure::Cordoned).into_iter()
    }
}
