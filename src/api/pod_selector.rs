//! The label selectors inside pod affinity terms, topology spread constraints and volume claims.

use std::fmt;

use itertools::Itertools;
use serde::Deserialize;

use super::selector::holds;
use super::{Labels, Operator, Requirement, Text, nullable};

/// A label selector as it is written in a pod.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSelector<'a> {
    #[serde(borrow, deserialize_with = "nullable")]
    match_labels: Labels<'a>,
    #[serde(borrow, deserialize_with = "nullable")]
    match_expressions: Vec<Requirement<'a>>,
}

impl<'a> PodSelector<'a> {
    pub fn matches(&self, labels: &Labels<'_>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(&**key) == Some(value))
            && self.match_expressions.iter().all(|requirement| holds(requirement, labels))
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Frees the selector from its document.
    pub(super) fn into_owned(self) -> PodSelector<'static> {
        PodSelector {
            match_labels: super::shared_labels::to_owned(self.match_labels),
            match_expressions: self
                .match_expressions
                .into_iter()
                .map(Requirement::into_owned)
                .collect(),
        }
    }

    /// Applies `matchLabelKeys` (with `In`) or `mismatchLabelKeys` (with `NotIn`): each key that
    /// the pod has as a label becomes a requirement on the pod's value.
    pub(super) fn add_label_keys(
        &mut self,
        keys: &[Text<'a>],
        operator: &Operator,
        pod_labels: &Labels<'a>,
    ) {
        let requirement = |key: &Text<'a>| {
            let values = [pod_labels.get(key)?.clone()].into();
            Some(Requirement { key: key.clone(), operator: operator.clone(), values })
        };
        self.match_expressions.extend(keys.iter().filter_map(requirement));
    }
}

impl fmt::Display for PodSelector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("any labels");
        }
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(ToString::to_string);
        write!(f, "{}", labels.chain(expressions).format(", "))
    }
}
