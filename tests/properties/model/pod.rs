//! Pods, who sends them, and which nodes the scheduler could give them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, Effect, Labels, Node, Requirement, Taint};
use crate::support::objects::{REQUIRED, required_terms};

/// A pod on its way to the API server.
#[derive(Clone, Debug)]
pub struct PodRequest {
    pub namespace: &'static str,
    pub user: User,
    pub pod: Pod,
}

impl PodRequest {
    /// The same pod, created from a workload's template.
    pub fn sent_by_a_controller(&self) -> Self {
        let user =
            User { username: "system:kube-controller-manager", groups: &["system:authenticated"] };
        Self { user, ..self.clone() }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct User {
    pub username: &'static str,
    pub groups: &'static [&'static str],
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub labels: Labels,
    /// `None` leaves it to the API server, which writes `default`.
    pub service_account: Option<&'static str>,
    /// The limits of its one container.
    pub resources: BTreeMap<&'static str, u8>,
    pub claims: Vec<Claim>,
    pub scheduling: Scheduling,
}

impl Pod {
    pub fn requested_resources(&self) -> impl Iterator<Item = &'static str> {
        self.resources.iter().filter(|(_, amount)| **amount > 0).map(|(name, _)| *name)
    }

    pub fn to_json(&self) -> Value {
        let Scheduling { tolerations, node_selector, node_name, terms } = &self.scheduling;
        let limits: Value =
            self.resources.iter().map(|(name, amount)| (*name, amount.to_string())).collect();
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "app", "labels": self.labels},
            "spec": {"containers": [{"name": "main", "image": "app", "resources": {"limits": limits}}]},
        });
        let spec = &mut pod["spec"];
        if let Some(name) = self.service_account {
            spec["serviceAccountName"] = name.into();
        }
        if !self.claims.is_empty() {
            let entry = |(position, claim): (usize, &Claim)| {
                let mut entry = json!(claim);
                entry["name"] = format!("device-{position}").into();
                entry
            };
            spec["resourceClaims"] = self.claims.iter().enumerate().map(entry).collect();
        }
        if !tolerations.is_empty() {
            spec["tolerations"] = json!(tolerations);
        }
        if !node_selector.is_empty() {
            spec["nodeSelector"] = json!(node_selector);
        }
        if let Some(name) = node_name {
            spec["nodeName"] = json!(name);
        }
        if !terms.is_empty() {
            spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = json!(terms);
        }
        pod
    }
}

/// One entry of `spec.resourceClaims`.
#[derive(Clone, Copy, Debug, Serialize)]
pub enum Claim {
    #[serde(rename = "resourceClaimName")]
    Named(&'static str),
    #[serde(rename = "resourceClaimTemplateName")]
    FromTemplate(&'static str),
}

impl Claim {
    /// `None` if the claim or template is missing.
    pub fn device_classes<'c>(
        self,
        cluster: &'c Cluster,
        namespace: &str,
    ) -> Option<&'c Vec<&'static str>> {
        match self {
            Self::Named(name) => cluster.claims.get(namespace)?.get(name),
            Self::FromTemplate(name) => cluster.claim_templates.get(namespace)?.get(name),
        }
    }
}

/// The fields of a pod that decide its node.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    pub tolerations: Vec<Toleration>,
    pub node_selector: BTreeMap<String, String>,
    pub node_name: Option<String>,
    /// Its required node affinity.
    #[serde(skip)]
    pub terms: Vec<Term>,
}

impl Scheduling {
    /// Reads a pod that poolguard may have patched.
    pub fn of(pod: &Value) -> Self {
        let terms = Option::deserialize(required_terms(pod)).unwrap().unwrap_or_default();
        Self { terms, ..Self::deserialize(&pod["spec"]).unwrap() }
    }

    /// Whether the pod can end up on the node.
    pub fn fits(&self, node: &Node) -> bool {
        match &self.node_name {
            Some(name) => name == node.name,
            None => self.tolerates_all(&node.taints) && self.selects(Some(node.name), &node.labels),
        }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    pub fn tolerates_all(&self, taints: &[Taint]) -> bool {
        taints.iter().all(|taint| !taint.blocks() || self.tolerates(taint))
    }

    /// Whether its selector and affinity match. With no name, any name will do.
    pub fn selects(&self, name: Option<&str>, labels: &Labels) -> bool {
        self.node_selector.iter().all(|(key, value)| labels.get(&**key) == Some(&&**value))
            && (self.terms.is_empty() || self.terms.iter().any(|term| term.matches(name, labels)))
    }

    /// The nodes that it names by `nodeName`, or in every term. Empty if it is not held to names.
    pub fn named_nodes(&self) -> Vec<&str> {
        if let Some(name) = &self.node_name {
            return vec![name];
        }
        let names = self.terms.iter().map(|term| Some(&*term.match_fields.first()?.values[0]));
        names.collect::<Option<_>>().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Term {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
    /// At most one `metadata.name In`, with one name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_fields: Vec<Requirement>,
}

impl Term {
    /// An empty term matches no node.
    fn matches(&self, name: Option<&str>, labels: &Labels) -> bool {
        self.match_expressions.len() + self.match_fields.len() > 0
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
            && self.match_fields.iter().all(|field| name.is_none() || field.accepts(name))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toleration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub operator: TolerationOperator,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TolerationOperator {
    Equal,
    Exists,
}

impl Toleration {
    /// Tolerates this taint of a node, and no other.
    pub fn of(taint: &Taint) -> Self {
        Self {
            key: Some(taint.key.into()),
            operator: TolerationOperator::Equal,
            value: taint.value.into(),
            effect: Some(taint.effect),
        }
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| key == taint.key)
            && self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.operator == TolerationOperator::Exists || self.value == taint.value)
    }
}
