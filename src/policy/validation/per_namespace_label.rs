//! Checks a pool's `perNamespaceLabel`, and finds the label of its nodes that holds the value.

use itertools::Itertools;

use super::{Problems, selector};
use crate::api::{LabelSelector, Text};
use crate::policy::{PerNamespaceLabel, VALUE, document};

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
