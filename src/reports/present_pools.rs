//! A policy's pools in one cluster.

use std::collections::BTreeSet;

use crate::policy::{LabelPools, Policy, Pool};
use crate::snapshot::ClusterSnapshot;

/// In the policy's order. An entry with `perNamespaceLabel` gives one for each value that a namespace or a node has.
pub fn of<'p>(
    policy: &'p Policy,
    snapshot: &ClusterSnapshot,
    made: &'p LabelPools,
) -> Vec<&'p Pool> {
    let made_from = |entry: &'p Pool| {
        let Some(label) = entry.per_label() else { return vec![entry] };
        let of_namespaces =
            snapshot.store.namespaces.values().filter_map(|labels| label.value_of(labels));
        let of_nodes = snapshot.store.node_index.iter().flat_map(|nodes| nodes.values(entry));
        BTreeSet::from_iter(of_namespaces.chain(of_nodes))
            .into_iter()
            .map(|value| made.for_value(entry, value))
            .collect()
    };
    policy.pools.iter().flat_map(made_from).collect()
}
