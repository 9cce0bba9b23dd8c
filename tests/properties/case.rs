//! What a property is given, and the two guarantees as assertions on it.

use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use super::generate::{PodUpdate, names};
use super::model::{Cluster, Entitlements, Node, PodRequest, Policy, Scheduling, possible_nodes};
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
        let future = self.future_nodes_fitting(scheduling);
        for node in self.present_nodes_fitting(scheduling).into_iter().chain(&future) {
            let pools = if names_its_nodes {
                entitlements.trespasses_on(node)
            } else {
                entitlements.preventable_trespasses_on(node)
            };
            prop_assert!(pools.is_empty(), "{scheduling:?} fits {node:?} of {pools:?}");
        }
        Ok(())
    }

    /// The second guarantee: each node that the pod fits is in one of its `Required` pools.
    pub fn assert_confined(&self, scheduling: &Scheduling) -> TestCaseResult {
        let required = self.entitlements().required_pools();
        if required.is_empty() {
            return Ok(());
        }
        let future = self.future_nodes_fitting(scheduling);
        for node in self.present_nodes_fitting(scheduling).into_iter().chain(&future) {
            let is_inside = required.iter().any(|pool| pool.selects(&node.labels));
            prop_assert!(is_inside, "{scheduling:?} fits {node:?}, outside its pools");
        }
        Ok(())
    }

    /// Whether the pod names a claim or a claim template that the cluster lacks.
    pub fn lacks_a_claim(&self) -> bool {
        let PodRequest { namespace, pod, .. } = self.request;
        pod.claims.iter().any(|claim| claim.device_classes(self.cluster, namespace).is_none())
    }
}
