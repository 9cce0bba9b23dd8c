//! The `PreFilter` step of `NodeAffinity`: if every required term lists nodes by `metadata.name`,
//! all other nodes are rejected before any filter runs.

use std::collections::BTreeSet;

use super::{CandidateNode, FilterPlugin};
use crate::api::{NAME_FIELD, NodeSelectorTerm, Operator};
use crate::scheduler::{Cluster, FilterFailure, PendingPod};

pub struct NodeAffinityPreFilter<'a> {
    /// `None` if the pod is not limited to a list. Unlike `RequiredNodeAffinity::named_nodes`, this
    /// is also `None` if a term is empty, as in kube-scheduler.
    node_names: Option<BTreeSet<&'a str>>,
}

impl<'a> FilterPlugin<'a> for NodeAffinityPreFilter<'a> {
    fn new(_: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        let by_term: Option<Vec<_>> = pod.spec.required_terms().iter().map(names_in).collect();
        let by_term = by_term.filter(|by_term| !by_term.is_empty());
        Self { node_names: by_term.map(|by_term| by_term.into_iter().flatten().collect()) }
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        let is_named =
            self.node_names.as_ref().is_none_or(|names| names.contains(&*node.info.node.name));
        (!is_named).then_some(FilterFailure::NotNamed).into_iter()
    }
}

impl NodeAffinityPreFilter<'_> {
    /// Whether each term requires names that exclude each other, so that no node can match.
    pub fn has_conflict(&self) -> bool {
        self.node_names.as_ref().is_some_and(BTreeSet::is_empty)
    }
}

/// The names that are in all of the term's `metadata.name In` lists. `None` if it has no such list.
fn names_in<'a>(term: &'a NodeSelectorTerm<'a>) -> Option<BTreeSet<&'a str>> {
    term.match_fields
        .iter()
        .filter(|field| *field.key == *NAME_FIELD && field.operator == Operator::In)
        .map(|field| field.values.iter().map(|name| &**name).collect::<BTreeSet<_>>())
        .reduce(|common, names| &common & &names)
}
