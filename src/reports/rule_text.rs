//! A rule's conditions as plain values, and in words.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::policy::{Condition, ConditionValue, Rule};

const EVERY_NAMESPACE: &str = "*";

/// All that a rule says beside its `namespaces`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RestOfRule {
    /// By field, its names or its selector's requirements.
    pub conditions: BTreeMap<&'static str, Vec<String>>,
    pub reason: Option<String>,
}

/// Its names and globs, or `*` alone. Beside `*`, a name in the same list says nothing.
pub fn namespaces_of(rule: &Rule) -> Vec<String> {
    let named = rule.namespaces().filter(|names| !names.is_everything());
    named.map_or(vec![EVERY_NAMESPACE.into()], |names| names.entries().sorted().collect())
}

impl RestOfRule {
    pub fn of(rule: &Rule) -> Self {
        let written = |condition: &Condition| match condition.value() {
            ConditionValue::Names(names) => names.entries().sorted().dedup().collect(),
            ConditionValue::Selector(selector) => {
                selector.requirements().iter().map(ToString::to_string).sorted().collect()
            }
            ConditionValue::Moment(moment) => vec![moment.to_string()],
        };
        let others = rule
            .conditions()
            .iter()
            .filter(|condition| !matches!(condition, Condition::Namespaces(_)));
        Self {
            conditions: others.map(|condition| (condition.key(), written(condition))).collect(),
            reason: rule.reason.as_deref().map(str::to_owned),
        }
    }

    /// "pods of namespace a, that ask for b". Whatever comes from the policy goes through `quote`.
    pub fn describe_pods(&self, namespaces: &[String], quote: fn(&str) -> String) -> String {
        let quoted = |values: &[String]| values.iter().map(|value| quote(value)).join(", ");
        let mut text = match namespaces {
            [all]
                if all == EVERY_NAMESPACE && self.conditions.contains_key("namespaceSelector") =>
            {
                "pods".into()
            }
            [all] if all == EVERY_NAMESPACE => "pods of every namespace".into(),
            [_] => format!("pods of namespace {}", quoted(namespaces)),
            _ => format!("pods of namespaces {}", quoted(namespaces)),
        };
        let order =
            |(field, _): &(&&str, _)| (**field != "namespaceSelector", **field == "expires");
        for (field, values) in self.conditions.iter().sorted_by_key(order) {
            let words = match *field {
                "namespaceSelector" => " in namespaces labelled",
                "podSelector" => ", labelled",
                "serviceAccounts" => ", with service account",
                "resources" => ", that ask for",
                "deviceClasses" => ", that claim device class",
                "users" => ", sent by user",
                "groups" => ", sent by group",
                "expires" => ", until",
                other => &format!(", with {other}"),
            };
            text += &format!("{words} {}", quoted(values));
        }
        text
    }
}
