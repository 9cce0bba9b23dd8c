//! An admitted pod on its way to a node, while the cluster and the policy change around it.

use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;
use serde_json::{Value, json};

use super::case::Case;
use super::generate::{Change, PodUpdate};
use super::model::{
    Claim, Cluster, Entitlements, Node, PodRequest, Policy, Pool, Scheduling, User,
};
use super::webhook::{Binder, Webhook};
use crate::support::in_process::AdmissionResult;

/// The names of the claims that are made from templates, by position in the pod.
const MADE_CLAIMS: [&str; 2] = ["app-device-0", "app-device-1"];

pub struct WaitingPod {
    pub policy: Policy,
    pub cluster: Cluster,
    /// The pod as it is stored, with the names in its annotation as its user.
    pub request: PodRequest,
    pub object: Value,
    /// The pools that it had to keep to when it was last judged in full.
    pub judged_pools: Vec<Pool>,
}

impl WaitingPod {
    /// `None` if the pod is denied, or needs no binding.
    pub fn create(case: &Case) -> Result<Option<Self>, TestCaseError> {
        let created = case.webhook.create(case.request);
        let mut request = case.request.sent_by(User::default());
        request.pod.scheduling = Scheduling::of(&created.object);
        if !created.is_admitted() || request.pod.scheduling.node_name.is_some() {
            return Ok(None);
        }
        let (policy, cluster) = (case.policy.clone(), case.cluster.clone());
        let mut pod =
            Self { policy, cluster, request, object: created.object, judged_pools: Vec::new() };
        pod.read_annotation(&case.request.user)?;
        pod.note_pools();
        Ok(Some(pod))
    }

    pub fn entitlements(&self) -> Entitlements<'_> {
        Entitlements::new(&self.policy, &self.cluster, &self.request)
    }

    /// Whether the cluster has the pod's namespace and claims.
    pub fn has_every_fact(&self) -> bool {
        !self.request.lacks_a_fact(&self.cluster)
    }

    pub fn wait_through(&mut self, change: &Change) {
        change.apply(&mut self.policy, &mut self.cluster);
    }

    /// Leaves the pod as it was if the update is denied, or is a forgery that nothing could deny.
    pub fn update(&mut self, update: &PodUpdate) -> TestCaseResult {
        let (mut request, mut object) =
            (self.request.sent_by(update.sender.clone()), self.object.clone());
        update.apply(&mut object, &mut request.pod);
        let updated = self.webhook().update(&request, &self.object, object);
        if !updated.is_admitted() || update.forgery.is_some() && !self.entitlements().is_guarded() {
            return Ok(());
        }
        let loses_its_gate = self.request.pod.is_gated && update.removes_gate;
        (self.request.pod, self.object) = (request.pod, updated.object);
        self.read_annotation(&update.sender)?;
        if loses_its_gate {
            self.note_pools();
        }
        Ok(())
    }

    /// Makes a claim from each template that exists, as the controller manager does.
    pub fn make_claims(&mut self) {
        let (namespace, mut statuses) = (self.request.namespace, Vec::new());
        for (position, claim) in self.request.pod.claims.iter_mut().enumerate() {
            let classes = claim.device_classes(&self.cluster, namespace).cloned();
            if let (Claim::FromTemplate(_), Some(classes)) = (*claim, classes) {
                let name = MADE_CLAIMS[position];
                self.cluster.claims.entry(namespace).or_default().insert(name, classes);
                statuses
                    .push(json!({"name": format!("device-{position}"), "resourceClaimName": name}));
                *claim = Claim::Named(name);
            }
        }
        self.object["status"] = json!({"resourceClaimStatuses": statuses});
    }

    /// The answer to a binding onto each node that the binder might choose.
    pub fn bindings(&self, binder: Binder) -> Vec<(&Node, AdmissionResult)> {
        let (webhook, pod) = (self.webhook(), &self.request.pod);
        // The sender's own names must count for nothing, so it has the ones that rules look for.
        let request = self.request.sent_by(User::new("admin", &["tenants", "system:masters"]));
        let may_choose = |node: &&Node| binder == Binder::Other || pod.scheduling.fits(node);
        // The API server binds no pod that has a gate.
        let nodes = self.cluster.nodes.iter().filter(|_| !pod.is_gated).filter(may_choose);
        nodes.map(|node| (node, webhook.bind(binder, &request, &self.object, node.name))).collect()
    }

    fn webhook(&self) -> Webhook {
        Webhook::new(&self.policy, &self.cluster)
    }

    /// An annotation that has changed must hold the sender's own names.
    fn read_annotation(&mut self, sender: &User) -> TestCaseResult {
        if !self.request.user.is_recorded_on(&self.object) {
            let names = sender.as_named_by(&self.policy);
            let is_genuine = names != User::default() && names.is_recorded_on(&self.object);
            prop_assert!(is_genuine, "{sender:?} left {}", self.object["metadata"]);
            self.request.user = names;
        }
        Ok(())
    }

    /// A pod is not judged in full while a fact that its routes need is missing.
    fn note_pools(&mut self) {
        let entitlements = self.entitlements();
        if entitlements.undecided_pools.is_empty() {
            self.judged_pools = entitlements.required_pools().into_iter().cloned().collect();
        }
    }
}
