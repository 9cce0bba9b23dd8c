//! Node affinity as it is written in a pod.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::selector::holds;
use super::{Node, Requirement, nullable};

/// The only field that `matchFields` can name.
pub const NAME_FIELD: &str = "metadata.name";

/// `spec.affinity`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Affinity<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub node_affinity: Option<NodeAffinity<'a>>,
}

/// `spec.affinity.nodeAffinity`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeAffinity<'a> {
    #[serde(borrow, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required: Option<NodeSelector<'a>>,
    #[serde(borrow, rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub preferred: Vec<PreferredSchedulingTerm<'a>>,
}

/// Terms of which a node must match one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeSelector<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    pub node_selector_terms: Vec<NodeSelectorTerm<'a>>,
}

/// A term that raises the score of the nodes that match it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PreferredSchedulingTerm<'a> {
    pub weight: i32,
    #[serde(borrow, deserialize_with = "nullable")]
    pub preference: NodeSelectorTerm<'a>,
}

/// Requirements on a node's labels and name that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerm<'a> {
    #[serde(borrow, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement<'a>>,
    #[serde(borrow, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub match_fields: Vec<Requirement<'a>>,
    /// Kept so that a copy of the term is no wider than the original.
    #[serde(flatten)]
    newer_fields: BTreeMap<String, serde_json::Value>,
}

impl<'a> NodeSelectorTerm<'a> {
    /// A term with these requirements on labels.
    pub fn new(match_expressions: Vec<Requirement<'a>>) -> Self {
        Self { match_expressions, ..Self::default() }
    }

    /// Whether the node meets every requirement.
    pub fn matches(&self, node: &Node) -> bool {
        !self.is_empty() && self.unmet(node).is_none()
    }

    /// The first requirement that the node fails.
    pub fn unmet(&self, node: &Node) -> Option<&Requirement<'a>> {
        (self.match_expressions.iter().find(|requirement| !holds(requirement, &node.labels)))
            .or_else(|| self.match_fields.iter().find(|field| !is_met_by_name(field, node)))
    }

    /// Frees the term from its document.
    pub(super) fn into_owned(self) -> NodeSelectorTerm<'static> {
        let owned =
            |list: Vec<Requirement<'_>>| list.into_iter().map(Requirement::into_owned).collect();
        NodeSelectorTerm {
            match_expressions: owned(self.match_expressions),
            match_fields: owned(self.match_fields),
            newer_fields: self.newer_fields,
        }
    }

    /// Its size: itself, its requirements and their values.
    pub fn entries(&self) -> usize {
        1 + self
            .match_expressions
            .iter()
            .chain(&self.match_fields)
            .map(Requirement::entries)
            .sum::<usize>()
    }

    /// An empty term matches no node, so adding to it would widen the pod.
    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty()
            && self.match_fields.is_empty()
            && self.newer_fields.is_empty()
    }
}

/// Whether the node meets one of a term's `matchFields`.
pub(super) fn is_met_by_name(field: &Requirement<'_>, node: &Node) -> bool {
    *field.key == *NAME_FIELD && field.accepts(Some(&node.name))
}
