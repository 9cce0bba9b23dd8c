//! Writes names into sentences, YAML and shell commands, quoted so that none is read as syntax.

use std::fmt::Display;

use itertools::Itertools;
use serde_json::Value;

use crate::api::{Text, names};
use crate::snapshot::ClusterSnapshot;

const MAX_NAMED: usize = 3;
/// YAML 1.1 reads these, in some cases, as something other than text.
const RESERVED_WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// "1 pod", "2 pods".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b, c and 7 more".
pub fn short_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items = items.into_iter().collect_vec();
    short_list_of_total(&items, items.len())
}

/// Like [`short_list`], where `items` are only the first few of `total`.
pub fn short_list_of_total(items: impl IntoIterator<Item = impl Display>, total: usize) -> String {
    let named = items.into_iter().take(MAX_NAMED).join(", ");
    match total.saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Says which resources could not be listed, if any.
pub fn unlisted_notes(snapshot: &ClusterSnapshot) -> Vec<String> {
    let note = |(is_workload, consequence)| {
        let unlisted =
            snapshot.unlisted.iter().filter(|unlisted| unlisted.is_workload == is_workload);
        let cause = &unlisted.clone().next()?.cause;
        let names = short_list(unlisted.map(|unlisted| &unlisted.resource));
        Some(format!("Could not list {names}, so {consequence}. The first cause: {cause}"))
    };
    [(true, "only their pods were read"), (false, "they are left out")]
        .into_iter()
        .filter_map(note)
        .collect()
}

/// A YAML scalar that reads back as this text, inside brackets too.
pub(super) fn yaml(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && names::is_qualified_name(text)
        && !RESERVED_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain { text.to_owned() } else { Value::from(text).to_string() }
}

pub(super) fn yaml_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", items.into_iter().map(|item| yaml(item.as_ref())).format(", "))
}

/// The narrowest `allow` rule that covers a workload.
pub(super) fn allow_rule(namespace: &str, service_account: &str) -> String {
    format!("{{namespaces: [{}], serviceAccounts: [{}]}}", yaml(namespace), yaml(service_account))
}

/// A command to paste. The arguments come from the cluster, so they are quoted for the shell.
pub(super) fn kubectl<'w>(
    subcommand: &str,
    arguments: impl IntoIterator<Item = &'w str>,
) -> String {
    let quote = |word: &str| {
        let shown = Text::from(word).to_string();
        let is_plain =
            shown.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./=:".contains(&byte));
        if is_plain { shown } else { shlex::try_quote(&shown).unwrap_or_default().into_owned() }
    };
    format!("kubectl {subcommand} {}", arguments.into_iter().map(quote).format(" "))
}

/// A toleration or a requirement as one line of YAML, with its fields in the usual order.
pub fn inline_yaml(value: &Value) -> String {
    match value {
        Value::String(text) => yaml(text),
        Value::Array(items) => format!("[{}]", items.iter().map(inline_yaml).format(", ")),
        Value::Object(fields) => {
            let order = ["key", "operator", "value", "values", "effect", "tolerationSeconds"];
            let pairs = order
                .into_iter()
                .filter_map(|key| Some(format!("{key}: {}", inline_yaml(fields.get(key)?))));
            format!("{{{}}}", pairs.format(", "))
        }
        other => other.to_string(),
    }
}
