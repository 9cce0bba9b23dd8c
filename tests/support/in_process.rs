//! Reviews judged in this process, against a policy and fixed facts.

use std::collections::BTreeSet;
use std::sync::Arc;

use poolguard::admission::{self, ClusterView, NodeIndex, ObjectStore, Request, Severity, Verdict};
use poolguard::api::{Labels, Node, ObjectName};
use poolguard::policy::Policy;
use poolguard::server::review::Review;
use serde::Deserialize;
use serde_json::Value;

use super::objects::{node, review};
use super::{assert_mentions, policy_text};

pub struct InProcessWebhook {
    policy: Arc<Policy>,
    /// `None` for no cluster.
    store: Option<ObjectStore>,
}

/// An object after both webhooks.
pub struct AdmissionResult {
    pub object: Value,
    pub mutation: Verdict,
    pub validation: Verdict,
}

impl InProcessWebhook {
    pub fn new(policy: &str) -> Self {
        Self::of(
            Policy::parse("policy", policy_text(policy).as_bytes())
                .unwrap_or_else(|error| panic!("{error}")),
        )
    }

    pub fn of(policy: impl Into<Arc<Policy>>) -> Self {
        Self { policy: policy.into(), store: None }
    }

    pub fn with_nodes(self, descriptions: &[&str]) -> Self {
        self.with_node_objects(&descriptions.iter().copied().map(node).collect::<Vec<_>>())
    }

    pub fn with_node_objects(mut self, nodes: &[Value]) -> Self {
        let mut node_index = NodeIndex::new(self.policy.clone());
        for node in nodes {
            node_index.insert(Node {
                name: node["metadata"]["name"].as_str().unwrap().into(),
                labels: labels(&node["metadata"]["labels"]),
                taints: Vec::deserialize(&node["spec"]["taints"]).unwrap(),
            });
        }
        self.store_mut().node_index = Some(node_index);
        self
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn store_mut(&mut self) -> &mut ObjectStore {
        self.store.get_or_insert_default()
    }

    pub fn store_pod(&mut self, namespace: &str, pod: &Value) {
        let name = ObjectName::within(namespace, pod["metadata"]["name"].as_str().unwrap());
        self.store_mut().pods.insert(name, pod.to_string());
    }

    pub fn create(&self, namespace: &str, object: &Value) -> AdmissionResult {
        self.admit(review(namespace, object, None))
    }

    pub fn update(&self, namespace: &str, old: &Value, new: &Value) -> AdmissionResult {
        self.admit(review(namespace, new, Some(old)))
    }

    /// As if the mutating webhook had been skipped.
    pub fn validate(&self, namespace: &str, object: &Value) -> AdmissionResult {
        let validation = self.judge(admission::validate, &review(namespace, object, None));
        AdmissionResult { object: object.clone(), mutation: Verdict::default(), validation }
    }

    /// A binding that a trusted scheduler sends.
    pub fn bind_as_scheduler(&self, namespace: &str, binding: &Value) -> AdmissionResult {
        let validation =
            self.judge(admission::validate_scheduler_binding, &review(namespace, binding, None));
        AdmissionResult { object: binding.clone(), mutation: Verdict::default(), validation }
    }

    /// Validation alone. The cluster holds `stored_pod` for this one review, as a binding needs.
    pub fn validate_review(&self, review: Value, stored_pod: Option<&Value>) -> AdmissionResult {
        self.validate_with(admission::validate, review, stored_pod)
    }

    /// The same for a binding that a trusted scheduler sends.
    pub fn validate_scheduler_review(&self, review: Value, stored_pod: &Value) -> AdmissionResult {
        self.validate_with(admission::validate_scheduler_binding, review, Some(stored_pod))
    }

    fn validate_with(
        &self,
        validate: fn(&Policy, &ClusterView, &Request) -> Verdict,
        mut review: Value,
        stored_pod: Option<&Value>,
    ) -> AdmissionResult {
        let mut with_pod = ObjectStore::default();
        if let Some(pod) = stored_pod {
            let namespace = review["request"]["namespace"].as_str().unwrap();
            let name = ObjectName::within(namespace, pod["metadata"]["name"].as_str().unwrap());
            with_pod.pods.insert(name, pod.to_string());
        }
        let stores: Vec<_> = self.store.iter().flat_map(|store| [store, &with_pod]).collect();
        let validation = self.judge_with(&stores, validate, &review);
        let object = review["request"]["object"].take();
        AdmissionResult { object, mutation: Verdict::default(), validation }
    }

    pub fn admit(&self, mut review: Value) -> AdmissionResult {
        let mutation = self.judge(admission::mutate, &review);
        mutation.patch.apply(&mut review["request"]["object"]).expect("the patch applies");
        let validation = self.judge(admission::validate, &review);
        AdmissionResult { object: review["request"]["object"].take(), mutation, validation }
    }

    fn judge(
        &self,
        judge: fn(&Policy, &ClusterView, &Request) -> Verdict,
        review: &Value,
    ) -> Verdict {
        self.judge_with(&Vec::from_iter(&self.store), judge, review)
    }

    fn judge_with(
        &self,
        stores: &[&ObjectStore],
        judge: fn(&Policy, &ClusterView, &Request) -> Verdict,
        review: &Value,
    ) -> Verdict {
        let (body, unanswered) = (serde_json::to_vec(review).unwrap(), BTreeSet::new());
        judge(
            &self.policy,
            &if stores.is_empty() {
                ClusterView::default()
            } else {
                ClusterView::new(stores, &unanswered)
            },
            &Review::parse(&body).unwrap().request,
        )
    }
}

impl AdmissionResult {
    pub fn is_admitted(&self) -> bool {
        self.mutation.is_allowed() && self.validation.is_allowed()
    }

    pub fn said(&self, severity: Severity) -> String {
        let findings = [&self.mutation, &self.validation]
            .into_iter()
            .flat_map(|one| one.findings_of(severity));
        itertools::join(findings, "\n")
    }

    /// The stored object, which drew no warning.
    #[track_caller]
    pub fn admitted(self) -> Value {
        assert_eq!(self.said(Severity::Deny) + &self.said(Severity::Warn), "");
        self.object
    }

    #[track_caller]
    pub fn untouched(self) {
        assert!(self.mutation.patch.is_empty(), "patched: {:?}", self.mutation.patch);
        self.admitted();
    }

    #[track_caller]
    pub fn denied(self, reason: &[&str]) {
        assert!(!self.is_admitted(), "admitted: {}", self.object);
        assert_mentions(&self.said(Severity::Deny), reason);
    }

    #[track_caller]
    pub fn warned(self, reason: &[&str]) -> Value {
        assert_eq!(self.said(Severity::Deny), "");
        assert_mentions(&self.said(Severity::Warn), reason);
        self.object
    }
}

pub fn labels(map: &Value) -> Labels<'static> {
    let pairs = map.as_object().unwrap().iter();
    pairs
        .map(|(key, value)| (key.clone().into(), value.as_str().unwrap().to_owned().into()))
        .collect()
}
