//! kube-scheduler's filter plugins, one to a file, and the order in which they run.
//!
//! `NodeName` is not among them: a pod with `nodeName` never reaches the scheduler.

mod inter_pod_affinity;
mod node_affinity;
mod node_affinity_pre_filter;
mod node_ports;
mod node_resources;
mod node_unschedulable;
mod taint_toleration;
mod topology_spread;
mod volume_binding;
mod volume_restrictions;

use super::cluster::NodeUsage;
use super::node_answers::NodeSet;
use super::{Cluster, FilterFailure, NodeId, NodeInfo, PendingPod};

/// One filter, set up for one pod and its replicas.
pub(super) trait FilterPlugin<'a> {
    /// Works out whatever is the same for every node, like kube-scheduler's `PreFilter`.
    fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self;

    /// Every reason why this plugin rejects the node. Most callers take only the first, and this
    /// runs for each node and replica, so it should be lazy.
    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>>;

    /// Removes nodes that it already knows it rejects, so that a search need not visit them.
    fn rule_out(&self, _nodes: &mut NodeSet) {}

    /// Records a replica on the node, for a plugin whose answer about other nodes depends on it.
    fn reserve(&mut self, _node_id: NodeId) {}
}

/// A node that is being filtered, and what is already on it.
#[derive(Clone, Copy)]
pub(super) struct CandidateNode<'a> {
    pub id: NodeId,
    pub info: &'a NodeInfo,
    pub usage: &'a NodeUsage<'a>,
    /// How many of the pod's replicas this cycle has placed here. `usage` leaves them out.
    pub placed_replicas: u32,
}

/// Declares `Plugins`, with a field for each plugin. Unlike a list of trait objects, this lets the
/// compiler inline every filter into the loop over nodes.
macro_rules! plugins {
    ($($module:ident::$plugin:ident,)+) => {
        pub(super) struct Plugins<'a> {
            $(pub $module: $module::$plugin<'a>,)+
        }

        impl<'a> Plugins<'a> {
            pub fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
                Self { $($module: FilterPlugin::new(cluster, pod),)+ }
            }

            /// Runs the filters in order, up to the first failure that satisfies `predicate`.
            pub fn find_failure(
                &self,
                node: CandidateNode<'a>,
                mut predicate: impl FnMut(&FilterFailure<'a>) -> bool,
            ) -> Option<FilterFailure<'a>> {
                None$(.or_else(|| self.$module.filter(node).find(&mut predicate)))+
            }

            pub fn rule_out(&self, nodes: &mut NodeSet) {
                $(self.$module.rule_out(nodes);)+
            }

            pub fn reserve(&mut self, node_id: NodeId) {
                $(self.$module.reserve(node_id);)+
            }
        }
    };
}

// In kube-scheduler's order, because its message counts each node under its first failure.
plugins! {
    node_affinity_pre_filter::NodeAffinityPreFilter,
    node_unschedulable::NodeUnschedulable,
    taint_toleration::TaintToleration,
    node_affinity::NodeAffinityFilter,
    node_ports::NodePorts,
    node_resources::NodeResourcesFit,
    volume_restrictions::VolumeRestrictions,
    volume_binding::VolumeBinding,
    topology_spread::PodTopologySpread,
    inter_pod_affinity::InterPodAffinity,
}
