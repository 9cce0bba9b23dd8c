//! Reviews judged in this process, against a policy and fixed facts.

use std::collections::BTreeSet;
use std::sync::Arc;

use poolguard::admission::{
    self, Facts, Inventory, ObjectName, Request, Severity, Snapshot, Verdict,
};
use poolguard::api::{Labels, Node};
use poolguard::policy::Policy;
use poolguard::server::review::Review;
use serde::Deserialize;
use serde_json::Value;

use super::objects::{node, review};
use super::{assert_mentions, policy_text};

pub struct Offline {
    policy: Arc<Policy>,
    /// `None` for no cluster.
    snapshot: Option<Snapshot>,
}

/// An object after both webhooks.
pub struct Outcome {
    pub object: Value,
    pub mutation: Verdict,
    pub validation: Verdict,
}

impl Offline {
    pub fn new(policy: &str) -> Self {
        Self::of(
            Policy::parse("policy", policy_text(policy).as_bytes())
                .unwrap_or_else(|error| panic!("{error}")),
        )
    }

    pub fn of(policy: Policy) -> Self {
        Self { policy: Arc::new(policy), snapshot: None }
    }

    pub fn with_nodes(self, descriptions: &[&str]) -> Self {
        self.with_node_objects(&descriptions.iter().copied().map(node).collect::<Vec<_>>())
    }

    pub fn with_node_objects(mut self, nodes: &[Value]) -> Self {
        let mut inventory = Inventory::new(self.policy.clone());
        for node in nodes {
            inventory.insert(Node {
                name: node["metadata"]["name"].as_str().unwrap().into(),
                labels: labels(&node["metadata"]["labels"]),
                taints: Vec::deserialize(&node["spec"]["taints"]).unwrap(),
            });
        }
        self.facts().inventory = Some(inventory);
        self
    }

    pub fn facts(&mut self) -> &mut Snapshot {
        self.snapshot.get_or_insert_default()
    }

    pub fn store_pod(&mut self, namespace: &str, pod: &Value) {
        let name = ObjectName::within(namespace, pod["metadata"]["name"].as_str().unwrap());
        self.facts().pods.insert(name, pod.to_string());
    }

    pub fn create(&self, namespace: &str, object: &Value) -> Outcome {
        self.admit(review(namespace, object, None))
    }

    pub fn update(&self, namespace: &str, old: &Value, new: &Value) -> Outcome {
        self.admit(review(namespace, new, Some(old)))
    }

    /// As if the mutating webhook had been skipped.
    pub fn validate(&self, namespace: &str, object: &Value) -> Outcome {
        let validation = self.judge(admission::validate, &review(namespace, object, None));
        Outcome { object: object.clone(), mutation: Verdict::default(), validation }
    }

    pub fn admit(&self, mut review: Value) -> Outcome {
        let mutation = self.judge(admission::mutate, &review);
        mutation.patch.apply(&mut review["request"]["object"]).expect("the patch applies");
        let validation = self.judge(admission::validate, &review);
        Outcome { object: review["request"]["object"].take(), mutation, validation }
    }

    fn judge(&self, judge: fn(&Policy, &Facts, &Request) -> Verdict, review: &Value) -> Verdict {
        let (body, snapshots, unanswered) =
            (review.to_string(), Vec::from_iter(&self.snapshot), BTreeSet::new());
        judge(
            &self.policy,
            &if snapshots.is_empty() {
                Facts::default()
            } else {
                Facts::new(&snapshots, &unanswered)
            },
            &Review::parse(body.as_bytes()).unwrap().request,
        )
    }
}

impl Outcome {
    pub fn is_admitted(&self) -> bool {
        self.mutation.is_allowed() && self.validation.is_allowed()
    }

    pub fn said(&self, severity: Severity) -> String {
        let objections = [&self.mutation, &self.validation]
            .into_iter()
            .flat_map(|one| one.objections_of(severity));
        itertools::join(objections.map(|one| format!("{} {}", one.problem, one.fix)), "\n")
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
