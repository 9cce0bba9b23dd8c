//! Guesses from its words what a taint is for.

use crate::api::Taint;

const HARDWARE_WORDS: [&str; 8] =
    ["gpu", "tpu", "accelerator", "nvidia", "amd", "neuron", "gaudi", "ascend"];
const GENERIC_VALUES: [&str; 7] = ["", "true", "yes", "present", "exists", "reserved", "1"];
const FILLER_WORDS: [&str; 10] =
    ["dedicated", "sku", "type", "node", "pool", "nodepool", "role", "workload", "only", "tesla"];

/// In a key, these tell of a state that a node is in for a while.
const STATE_WORDS: [&str; 22] = [
    "ready",
    "notready",
    "unready",
    "readiness",
    "startup",
    "starting",
    "init",
    "initializing",
    "uninitialized",
    "bootstrap",
    "bootstrapping",
    "booting",
    "warmup",
    "maintenance",
    "drain",
    "draining",
    "upgrade",
    "upgrading",
    "reboot",
    "terminating",
    "unhealthy",
    "cordoned",
];
/// A value may name a team, so fewer count there.
const STATE_VALUES: [&str; 8] = [
    "not-ready",
    "notready",
    "pending",
    "initializing",
    "maintenance",
    "draining",
    "upgrading",
    "unhealthy",
];

/// True for `agent.example.com/not-ready` and `driver=initializing`.
pub fn is_named_like_a_state(taint: &Taint) -> bool {
    let key = taint.key.to_lowercase();
    let (domain, name) = key.split_once('/').unwrap_or(("", &key));
    let mut words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .chain(domain.split('.').next().filter(|first| first.starts_with("read")));
    words.any(|word| STATE_WORDS.contains(&word) || word.ends_with("notready"))
        || STATE_VALUES.contains(&&*taint.value.to_lowercase())
}

/// Whether it marks nodes that the cloud may take back.
pub fn is_about_spot(taint: &Taint) -> bool {
    let text = format!("{}-{}", taint.key, taint.value).to_lowercase();
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .any(|word| matches!(word, "spot" | "preemptible" | "spotinstance"))
}

/// Whether it keeps off the pods whose images would not run there.
pub fn is_about_platform(taint: &Taint) -> bool {
    let name = taint.key.rsplit('/').next().unwrap_or_default();
    matches!(name, "arch" | "architecture" | "os")
        || matches!(&*taint.value, "arm64" | "windows")
        || name == "arm64"
}

/// Whether it only warns pods, and keeps the nodes for nobody in particular.
pub fn is_a_caution(taint: &Taint) -> bool {
    is_about_spot(taint) || is_about_platform(taint)
}

/// Whether a taint's value says nothing about whom the nodes are for.
pub fn is_generic_value(value: &str) -> bool {
    GENERIC_VALUES.contains(&&*value.to_lowercase())
}

/// True for `sku=gpu` and `accelerator=a100`, but not for `dedicated=vision-gpu`, which names a
/// team as well.
pub fn is_only_about_hardware(taint: &Taint) -> bool {
    let name = taint.key.rsplit('/').next().unwrap_or_default();
    let text = format!("{name}-{}", taint.value).to_lowercase();
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let is_in = |known: &[&str], word: &str| {
        known.contains(&word) || known.contains(&word.trim_end_matches('s'))
    };
    let is_a_model = |word: &str| word.contains(|c: char| c.is_ascii_digit()) && word.len() <= 4;
    words.clone().any(|word| is_in(&HARDWARE_WORDS, word))
        && words.all(|word| {
            is_in(&HARDWARE_WORDS, word)
                || is_generic_value(word)
                || is_in(&FILLER_WORDS, word)
                || is_a_model(word)
        })
}
