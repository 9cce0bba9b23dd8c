//! Puts the model's objects before the real poolguard.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use poolguard::api::{DeviceClasses, ObjectName, RuntimeClassScheduling};
use serde_json::{Value, json};

use super::model::{ClassesByName, Cluster, Node, PodRequest, Policy};
use crate::support::in_process::{AdmissionResult, InProcessWebhook, labels};
use crate::support::objects::{binding, review, workload};

/// Who sends a binding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binder {
    TrustedScheduler,
    /// The request's user.
    Other,
}

/// Both webhooks, under one policy and in one state of the cluster.
pub struct Webhook {
    inner: InProcessWebhook,
    cluster: Cluster,
}

impl Webhook {
    pub fn new(policy: &Policy, cluster: &Cluster) -> Self {
        Self::of_text(policy.text(), cluster)
    }

    /// For a policy with fields that the model lacks.
    pub fn of_text(policy: String, cluster: &Cluster) -> Self {
        let mut inner = InProcessWebhook::of(parse(policy));
        if cluster.is_known {
            inner =
                inner.with_node_objects(&Vec::from_iter(cluster.nodes.iter().map(Node::to_json)));
            let store = inner.store_mut();
            for (name, namespace_labels) in &cluster.namespaces {
                store.namespaces.insert(ObjectName::global(name), labels(&json!(namespace_labels)));
            }
            store.claims = by_object_name(&cluster.claims);
            store.claim_templates = by_object_name(&cluster.claim_templates);
            for (class, resource) in &cluster.extended_resources {
                store.device_classes.insert(ObjectName::global(class), Some(resource.to_string()));
            }
        }
        Self { inner, cluster: cluster.clone() }
    }

    /// The same cluster under another policy.
    pub fn with_policy(&self, policy: &Policy) -> Self {
        Self::new(policy, &self.cluster)
    }

    pub fn with_runtime_class(mut self, name: &str, scheduling: Value) -> Self {
        let scheduling: RuntimeClassScheduling = serde_json::from_value(scheduling).unwrap();
        self.inner.store_mut().runtime_classes.insert(ObjectName::global(name), scheduling.into());
        self
    }

    pub fn parsed_policy(&self) -> &poolguard::policy::Policy {
        self.inner.policy()
    }

    pub fn create(&self, request: &PodRequest) -> AdmissionResult {
        self.inner.admit(review_of(request, request.pod.to_json(), None))
    }

    /// As if the mutating webhook had been skipped.
    pub fn validate(&self, request: &PodRequest) -> AdmissionResult {
        self.validate_object(request, request.pod.to_json())
    }

    pub fn validate_object(&self, request: &PodRequest, object: Value) -> AdmissionResult {
        self.inner.validate_review(review_of(request, object, None), None)
    }

    /// Creates this object in place of the request's pod.
    pub fn create_object(&self, request: &PodRequest, object: Value) -> AdmissionResult {
        self.inner.admit(review_of(request, object, None))
    }

    /// Creates a workload with the request's pod as its template.
    pub fn create_workload(&self, kind: &str, request: &PodRequest) -> AdmissionResult {
        let mut object = workload(kind, &request.pod.to_json());
        object["spec"]["template"]["metadata"]["labels"] = json!(request.pod.labels);
        self.create_object(request, object)
    }

    pub fn update(&self, request: &PodRequest, old: &Value, new: Value) -> AdmissionResult {
        self.inner.admit(review_of(request, new, Some(old)))
    }

    pub fn bind(
        &self,
        binder: Binder,
        request: &PodRequest,
        stored_pod: &Value,
        node: &str,
    ) -> AdmissionResult {
        let binding = binding(stored_pod["metadata"]["name"].as_str().unwrap(), node);
        let review = review_of(request, binding, None);
        match binder {
            Binder::TrustedScheduler => self.inner.validate_scheduler_review(review, stored_pod),
            Binder::Other => self.inner.validate_review(review, Some(stored_pod)),
        }
    }
}

/// Remembers recent policies, since parsing is slow and the pods of a case go through the same ones.
fn parse(text: String) -> Arc<poolguard::policy::Policy> {
    const MAX_REMEMBERED: usize = 64;
    thread_local! {
        static PARSED: RefCell<BTreeMap<String, Arc<poolguard::policy::Policy>>> = RefCell::default();
    }
    PARSED.with_borrow_mut(|parsed| {
        if parsed.len() > MAX_REMEMBERED {
            parsed.clear();
        }
        let policy = parsed.entry(text).or_insert_with_key(|text| {
            let policy = poolguard::policy::Policy::parse("generated", text.as_bytes());
            Arc::new(policy.unwrap_or_else(|error| panic!("{error}")))
        });
        policy.clone()
    })
}

fn review_of(request: &PodRequest, object: Value, old: Option<&Value>) -> Value {
    // `review` copies what it is given, so it gets only the object's type.
    let object_type = json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
    let mut review = review(request.namespace, &object_type, old);
    review["request"]["object"] = object;
    review["request"]["userInfo"] = json!(request.user);
    review
}

fn by_object_name(claims: &ClassesByName) -> imbl::OrdMap<ObjectName, DeviceClasses> {
    let mut by_name = imbl::OrdMap::new();
    for (namespace, in_namespace) in claims {
        for (name, classes) in in_namespace {
            let classes = classes.iter().map(|class| class.to_string()).collect();
            by_name.insert(ObjectName::within(namespace, name), classes);
        }
    }
    by_name
}
