//! Tells a broken manifest from a file that was never meant as one, such as a chart's values.

use std::collections::HashMap;
use std::io::{self, Read};

use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{BUFFER_BYTES, MAX_OBJECT_BYTES, decoded};
use crate::api::cut_to;

const MANIFEST_KEYS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "items"];

/// Starts each value that SOPS has encrypted.
pub const SOPS_VALUE_PREFIX: &str = "ENC[AES256_GCM,";

/// What a file seems to be, when no object can be read from it.
pub enum Resemblance {
    Manifest,
    Encrypted,
    Other,
}

pub fn resemblance(source: impl Read) -> io::Result<Resemblance> {
    let mut bytes = Vec::new();
    decoded(source).take(MAX_OBJECT_BYTES as u64).read_to_end(&mut bytes)?;
    // What is left of UTF-16 with no byte order mark shows its keys.
    bytes.retain(|byte| *byte != 0);
    let text = String::from_utf8_lossy(&bytes);
    Ok(
        if text.contains(SOPS_VALUE_PREFIX)
            && (text.contains("\nsops:") || text.contains("\"sops\":"))
        {
            Resemblance::Encrypted
        } else if resembles_a_manifest(after_comments(&text)) {
            Resemblance::Manifest
        } else {
            Resemblance::Other
        },
    )
}

/// JSON has no comments, but people write them.
fn after_comments(mut text: &str) -> &str {
    loop {
        let start = text.trim_start();
        let end = match start.get(..2) {
            Some("//") => "\n",
            Some("/*") => "*/",
            _ => return text,
        };
        text = start.split_once(end).unwrap_or_default().1;
    }
}

/// Whether a document near the start has `apiVersion` or `kind` at its top level, with another of a
/// manifest's keys. One alone says little: `Chart.yaml` has the first, and many values files the second.
fn resembles_a_manifest(text: &str) -> bool {
    if let Ok(fields) = serde_json::from_str::<HashMap<String, IgnoredAny>>(text) {
        return has_the_keys(|key| fields.contains_key(key));
    }
    let text = cut_to(text, BUFFER_BYTES);
    if let Ok(documents) = serde_saphyr::from_multiple::<Value>(text) {
        return documents.iter().any(|document| has_the_keys(|key| document.get(key).is_some()));
    }
    // With no structure to go by, the top level is the least indented lines, or all of a JSON object.
    let lines =
        text.lines().filter(|line| line.contains(':') && !line.trim_start().starts_with('#'));
    let top_level = lines.min_set_by_key(|line| line.len() - line.trim_start().len());
    let is_one_object = text.trim_start().starts_with('{');
    has_the_keys(|key| {
        let is_key = |line: &&str| {
            let (name, _) = line.split_once(':').unwrap_or_default();
            name.trim_matches([' ', '\t', '"', '\'', '{']) == key
        };
        top_level.iter().any(is_key)
            || is_one_object && text.split([',', '{']).any(|part| is_key(&part.trim()))
    })
}

fn has_the_keys(has: impl Fn(&str) -> bool) -> bool {
    (has("apiVersion") || has("kind"))
        && MANIFEST_KEYS.into_iter().filter(|key| has(key)).count() > 1
}
