//! Guesses from its words what a taint is for.

use crate::api::Taint;

const HARDWARE_WORDS: [&str; 8] =
    ["gpu", "tpu", "accelerator", "nvidia", "amd", "neuron", "gaudi", "ascend"];
const GENERIC_VALUES: [&str; 6] = ["", "true", "yes", "present", "exists", "1"];
const FILLER_WORDS: [&str; 10] =
    ["dedicated", "sku", "type", "node", "pool", "nodepool", "role", "workload", "only", "tesla"];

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
