//! Tells a broken manifest from a file that was never meant as one, such as a chart's values.

use std::collections::HashMap;
use std::io::{self, Read};

use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{BUFFER_BYTES, MAX_OBJECT_BYTES, decoded};

const MANIFEST_KEYS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "items"];

/// Whether a document near the start has `apiVersion` or `kind` at its top level, with another of a
/// manifest's keys. One alone says little: `Chart.yaml` has the first, and many values files the second.
pub fn resembles_a_manifest(source: impl Read) -> io::Result<bool> {
    let mut bytes = Vec::new();
    decoded(source).take(MAX_OBJECT_BYTES as u64).read_to_end(&mut bytes)?;
    if let Ok(fields) = serde_json::from_slice::<HashMap<String, IgnoredAny>>(&bytes) {
        return Ok(has_the_keys(|key| fields.contains_key(key)));
    }
    bytes.truncate(BUFFER_BYTES);
    let text = String::from_utf8_lossy(&bytes);
    if let Ok(documents) = serde_saphyr::from_multiple::<Value>(&text) {
        return Ok(documents
            .iter()
            .any(|document| has_the_keys(|key| document.get(key).is_some())));
    }
    // With no structure to go by, the top level is the least indented lines, or all of a JSON object.
    let lines =
        text.lines().filter(|line| line.contains(':') && !line.trim_start().starts_with('#'));
    let top_level = lines.min_set_by_key(|line| line.len() - line.trim_start().len());
    let is_one_object = text.trim_start().starts_with('{');
    Ok(has_the_keys(|key| {
        let is_key = |line: &&str| {
            let (name, _) = line.split_once(':').unwrap_or_default();
            name.trim_matches([' ', '\t', '"', '\'', '{']) == key
        };
        top_level.iter().any(is_key)
            || is_one_object && text.split([',', '{']).any(|part| is_key(&part.trim()))
    }))
}

fn has_the_keys(has: impl Fn(&str) -> bool) -> bool {
    (has("apiVersion") || has("kind"))
        && MANIFEST_KEYS.into_iter().filter(|key| has(key)).count() > 1
}
