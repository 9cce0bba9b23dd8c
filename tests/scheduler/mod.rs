//! `explain` and `preview taint` against the real scheduler and controller manager.

mod differential;
mod eviction;
mod generate;
mod oracle;
mod walk_through;

use serde_json::{Value, json};

use crate::support::api::Api;

/// How many generated cases to run: `CASES`, or else the given number.
fn cases(usual: usize) -> usize {
    std::env::var("CASES").map_or(usual, |number| number.parse().unwrap())
}

/// With no kubelet, only this removes a pod that has a node.
fn remove_all(api: &Api, collection: &str) {
    api.must("DELETE", collection, &json!({"gracePeriodSeconds": 0}));
}

fn items(api: &Api, collection: &str) -> Vec<Value> {
    serde_json::from_value(api.must("GET", collection, &json!({}))["items"].take()).unwrap()
}

/// The scheduler's sentence about a pod that fits nowhere, without its tail about claims and preemption.
fn sentence(pod: &Value) -> Option<String> {
    let message = pod["status"]["conditions"][0]["message"].as_str()?;
    Some(format!("{}.", message.split(". ").next()?.trim_end_matches('.')))
}
