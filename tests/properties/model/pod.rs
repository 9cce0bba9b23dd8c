//! Pods, who sends them, and which nodes the scheduler could give them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, Labels, Node, Requirement, Taint, Toleration, User};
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
        self.sent_by(User::new("system:kube-controller-manager", &["system:authenticated"]))
    }

    /// Whether the pod names a claim or a claim template that the cluster lacks.
    pub fn lacks_a_claim(&self, cluster: &Cluster) -> bool {
        self.pod.claims.iter().any(|claim| claim.device_classes(cluster, self.namespace).is_none())
    }

    /// Whether the cluster lacks one of those, or the pod's namespace.
    pub fn lacks_a_fact(&self, cluster: &Cluster) -> bool {
        self.lacks_a_claim(cluster) || !cluster.namespaces.contains_key(self.namespace)
    }

    pub fn sent_by(&self, user: User) -> Self {
        Self { user, ..self.clone() }
    }
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub labels: Labels,
    /// `None` leaves it to the API server, which writes `default`.
    pub service_account: Option<&'static str>,
    /// The limits of its one container.
    pub resources: BTreeMap<&'static str, u8>,
    pub claims: Vec<Claim>,
    pub is_gated: bool,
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
        if self.is_gated {
            spec["schedulingGates"] = json!([{"name": "example.com/queue"}]);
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
        self.tolerations.iter().any(|toleration| toleration.may_tolerate(taint))
    }

    /// The same pod with only some of its tolerations.
    pub fn keeping(&self, is_kept: impl Fn(&Toleration) -> bool) -> Self {
        let mut scheduling = self.clone();
        scheduling.tolerations.retain(is_kept);
        scheduling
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
