//! The parts of a node that decide which pods it takes.

use serde::Deserialize;

use super::{Labels, PartialObject, Taint, nullable};

/// A node's name, labels and taints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub labels: Labels<'static>,
    pub taints: Vec<Taint>,
}

impl Node {
    /// The taints that keep pods off and are there to stay, as a cordon is not.
    pub fn blocking_taints(&self) -> impl Iterator<Item = &Taint> + Clone {
        self.taints.iter().filter(|taint| taint.effect.blocks() && !taint.is_transient())
    }
}

/// A node's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(deserialize_with = "nullable")]
    taints: Vec<Taint>,
    #[serde(deserialize_with = "nullable")]
    pub unschedulable: bool,
}

impl<Status> From<PartialObject<NodeSpec, Status>> for Node {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<NodeSpec, Status>) -> Self {
        Self {
            name: metadata.identity.name.unwrap_or_default(),
            labels: metadata.labels,
            taints: spec.taints,
        }
    }
}
