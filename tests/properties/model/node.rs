//! Nodes and their taints.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Labels;

/// Each marks the control plane, as a label or as a taint's key.
pub const ROLES: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/etcd",
];
/// Marks the control plane as a label only.
pub const MICROK8S: &str = "node.kubernetes.io/microk8s-controlplane";
/// Stands for all the taints that follow a node's state.
pub const CORDON: &str = "node.kubernetes.io/unschedulable";

pub fn control_plane_labels() -> impl Iterator<Item = &'static str> {
    ROLES.into_iter().chain([MICROK8S])
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    NoExecute,
    PreferNoSchedule,
}

/// A taint on a node, or in a policy, where an empty value stands for any.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Taint {
    pub key: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub value: &'static str,
    pub effect: Effect,
}

impl Taint {
    /// Whether it keeps pods off, and is there to stay.
    pub fn blocks(&self) -> bool {
        self.effect != Effect::PreferNoSchedule && self.key != CORDON
    }

    /// Whether this taint of a policy stands for that taint of a node.
    pub fn describes(&self, on_node: &Taint) -> bool {
        self.or_value(on_node.value) == *on_node
    }

    /// What the controller adds in place of a `NoExecute` taint that would evict.
    pub fn substitute(self) -> Self {
        let is_evicting = self.effect == Effect::NoExecute;
        if is_evicting { Self { effect: Effect::NoSchedule, ..self } } else { self }
    }

    /// This taint of a policy, with the value filled in if the policy leaves it open.
    pub fn or_value(self, value: &'static str) -> Self {
        if self.value.is_empty() { Self { value, ..self } } else { self }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Node {
    pub name: &'static str,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl Node {
    pub fn is_tainted(&self) -> bool {
        self.taints.iter().any(Taint::blocks)
    }

    /// The control-plane labels that it carries.
    pub fn roles(&self) -> impl Iterator<Item = &'static str> {
        control_plane_labels().filter(|label| self.labels.contains_key(label))
    }

    /// Its blocking taints with one of the four usual keys.
    pub fn role_taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter().filter(|taint| taint.blocks() && ROLES.contains(&taint.key))
    }

    pub fn to_json(&self) -> Value {
        json!({"metadata": {"name": self.name, "labels": self.labels}, "spec": {"taints": self.taints}})
    }
}
