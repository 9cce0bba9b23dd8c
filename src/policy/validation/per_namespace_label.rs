//! Checks a pool's `perNamespaceLabel`, and finds the label of its nodes that holds the value.

use itertools::Itertools;

use super::{Problems, selector};
use crate::api::{LabelSelector, Operator, Text};
use crate::policy::{PerNamespaceLabel, Pool, VALUE, document};

/// What to say of a value that has `$(` in it and may not.
pub fn misplaced(value: &str) -> Option<String> {
    value.contains("$(").then(|| {
        format!(
            "\"{}\" cannot be filled in. {VALUE} must be the whole value of one label in nodes.matchLabels, of a taint or of a toleration, in a pool with perNamespaceLabel",
            Text::from(value)
        )
    })
}

pub fn per_namespace_label(
    written: &document::Pool,
    problems: &mut Problems,
) -> Option<PerNamespaceLabel> {
    let key = written.per_namespace_label.as_ref()?;
    selector::check_key(&key.value, key, problems);
    if written.default.as_ref().is_some_and(|flag| flag.value) {
        problems.report(key, "a pool for each value cannot be the default. Remove one of the two");
    }
    let labels = written.nodes.iter().flat_map(|nodes| &nodes.value.match_labels);
    let node_key = labels
        .filter(|(_, value)| value.value.as_deref() == Some(VALUE))
        .map(|(key, _)| key)
        .exactly_one()
        .ok();
    if node_key.is_none() {
        problems.report(key, format!("exactly one label of its nodes must tell their value. Write nodes: {{matchLabels: {{team: {VALUE}}}}}"));
    }
    let other_node_labels = written
        .nodes
        .as_ref()
        .zip(node_key)
        .map_or_else(LabelSelector::default, |(nodes, node_key)| {
            selector::without(nodes, Some(node_key), problems)
        });
    Some(PerNamespaceLabel {
        key: key.value.clone(),
        node_key: node_key.cloned().unwrap_or_default(),
        other_node_labels,
        entry_name: written.name.value.clone(),
    })
}

/// Where one label tells all pools apart, such an entry would reserve and taint the other pools' nodes too.
pub fn check_shared_key(
    written: &document::Pool,
    entry: &Pool,
    all: &[Pool],
    problems: &mut Problems,
) {
    let Some((label, place)) = entry.per_label().zip(written.per_namespace_label.as_ref()) else {
        return;
    };
    let own = label.other_node_labels.requirements();
    let is_taken = |value: &&Text<'_>| {
        own.iter().all(|own| *own.key == *label.node_key && own.accepts(Some(value)))
    };
    let mut taken = all
        .iter()
        .filter(|pool| pool.scope.is_none())
        .filter_map(|pool| {
            let [only] = pool.nodes.as_ref()?.requirements() else { return None };
            (*only.key == *label.node_key && only.operator == Operator::In).then_some(&only.values)
        })
        .flatten()
        .filter(is_taken)
        .unique()
        .peekable();
    if taken.peek().is_some() {
        let (key, values) = (&label.node_key, taken.map(|value| format!("\"{value}\"")).join(", "));
        problems.report(place, format!(
            "this would also reserve the nodes of other pools, which go by {key} too. Add to its nodes: matchExpressions: [{{key: {key}, operator: NotIn, values: [{values}]}}]"
        ));
    }
}
