//! What a property is given, and the two guarantees as assertions on it.

use std::borrow::Borrow;

use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use super::generate::{PodUpdate, names};
use super::model::possible_nodes::excludes_a_control_plane_label;
use super::model::{
    CONTROL_PLANE, Cluster, Entitlements, Node, OnTrespass, PodRequest, Policy, Pool, Scheduling,
    possible_nodes,
};
use super::webhook::Webhook;

/// One pod, under one policy, in one cluster.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub policy: &'a Policy,
    /// Empty if the webhook runs with no cluster.
    pub cluster: &'a Cluster,
    pub webhook: &'a Webhook,
    pub request: &'a PodRequest,
    pub update: &'a PodUpdate,
}

impl<'a> Case<'a> {
    pub fn entitlements(&self) -> Entitlements<'a> {
        Entitlements::new(self.policy, self.cluster, self.request)
    }

    pub fn present_nodes_fitting(&self, scheduling: &Scheduling) -> Vec<&'a Node> {
        self.cluster.nodes.iter().filter(|node| scheduling.fits(node)).collect()
    }

    /// The nodes that may join later and take the pod, under a name that it lists if it lists any.
    pub fn future_nodes_fitting(&self, scheduling: &Scheduling) -> Vec<Node> {
        let named = scheduling.named_nodes();
        if named.is_empty() {
            return possible_nodes::fitting(self.policy, scheduling, "future");
        }
        let names = names::NODES.iter().filter(|name| named.contains(name));
        let absent = names.filter(|name| self.cluster.node(name).is_none());
        absent.flat_map(|name| possible_nodes::fitting(self.policy, scheduling, name)).collect()
    }

    /// The first guarantee: no node that the pod fits, present or future, is closed to it.
    pub fn assert_no_trespass(&self, scheduling: &Scheduling) -> TestCaseResult {
        let entitlements = self.entitlements();
        let names_its_nodes = !scheduling.named_nodes().is_empty();
        for node in self.present_nodes_fitting(scheduling) {
            let pools = if names_its_nodes {
                entitlements.trespasses_on(node)
            } else {
                entitlements.trespasses_at_admission(node)
            };
            prop_assert!(pools.is_empty(), "{scheduling:?} fits {node:?} of {pools:?}");
        }
        self.assert_no_trespass_on_future(&self.future_nodes_fitting(scheduling), scheduling)
    }

    /// The same for these nodes, which the pod fits and which the cluster does not have yet.
    pub fn assert_no_trespass_on_future(
        &self,
        nodes: &[Node],
        scheduling: &Scheduling,
    ) -> TestCaseResult {
        let entitlements = self.entitlements();
        let is_left_to_the_binding = self.control_plane_left_to_the_binding(scheduling);
        for node in nodes {
            let mut pools = entitlements.trespasses_on(node);
            pools.retain(|pool| *pool != CONTROL_PLANE || !is_left_to_the_binding(node));
            prop_assert!(pools.is_empty(), "{scheduling:?} would fit {node:?} of {pools:?}");
        }
        Ok(())
    }

    /// Says whether admission may leave open a control-plane node that has yet to join. It may if the
    /// pod would be fenced, as one that names its nodes is, but the cluster has no such node, or if only a keyless toleration opens it.
    pub fn control_plane_left_to_the_binding(
        &self,
        scheduling: &Scheduling,
    ) -> impl Fn(&Node) -> bool {
        let gets_no_fence = self.cluster.is_known
            && self.control_plane_nodes().is_empty()
            && (self.policy.control_plane.on_trespass == Some(OnTrespass::Fence)
                || excludes_a_control_plane_label(scheduling)
                || !scheduling.named_nodes().is_empty());
        let counted = self.as_counted_for_role_taints(scheduling);
        move |node| {
            counted.node_name.is_none()
                && (gets_no_fence || !node.role_taints().all(|taint| counted.tolerates(taint)))
        }
    }

    /// The pod without its keyless tolerations, if the nodes are known and it gets past the
    /// taints of no real control-plane node.
    pub fn as_counted_for_role_taints(&self, scheduling: &Scheduling) -> Scheduling {
        let is_passed = |node: &Node| {
            self.policy.control_plane.protects(node) && scheduling.tolerates_all(&node.taints)
        };
        let keyless_counts = !self.cluster.is_known || self.cluster.nodes.iter().any(is_passed);
        scheduling.keeping(|toleration| keyless_counts || toleration.key.is_some())
    }

    pub fn control_plane_nodes(&self) -> Vec<&'a Node> {
        self.cluster.nodes.iter().filter(|node| self.policy.control_plane.includes(node)).collect()
    }

    /// The second guarantee: each node that the pod fits is in one of its `Required` pools.
    pub fn assert_confined(&self, scheduling: &Scheduling) -> TestCaseResult {
        let required = self.entitlements().required_pools();
        if required.is_empty() {
            return Ok(());
        }
        let future = self.future_nodes_fitting(scheduling);
        let mut nodes = self.present_nodes_fitting(scheduling).into_iter().chain(&future);
        nodes.try_for_each(|node| assert_in_one_of(&required, node))
    }
}

/// With no pools, any node will do.
pub fn is_in_one_of(pools: &[impl Borrow<Pool>], node: &Node) -> bool {
    pools.is_empty() || pools.iter().any(|pool| pool.borrow().selects(&node.labels))
}

pub fn assert_in_one_of(pools: &[impl Borrow<Pool>], node: &Node) -> TestCaseResult {
    let names = || Vec::from_iter(pools.iter().map(|pool| &pool.borrow().name));
    prop_assert!(is_in_one_of(pools, node), "{node:?} is outside {:?}", names());
    Ok(())
}
