//! `explain` and `preview taint` against the real scheduler and controller manager.

mod differential;
mod eviction;
mod extender;
mod generate;
mod storage;
mod walk_through;

use serde_json::{Value, json};

use crate::support::api::Api;

/// How many generated cases to run: `CASES`, or else the default.
fn case_count(default: usize) -> usize {
    std::env::var("CASES").map_or(default, |number| number.parse().unwrap())
}

/// With no kubelet, an assigned pod goes only if its grace period is zero.
fn force_delete_all(api: &Api, collection: &str) {
    api.must("DELETE", collection, &json!({"gracePeriodSeconds": 0}));
}

fn list_items(api: &Api, collection: &str) -> Vec<Value> {
    serde_json::from_value(api.must("GET", collection, &json!({}))["items"].take()).unwrap()
}

/// The message of a pod's `PodScheduled` condition, without its tail about claims and preemption.
fn unschedulable_message(pod: &Value) -> Option<String> {
    let message = pod["status"]["conditions"][0]["message"].as_str()?;
    Some(format!("{}.", message.split(". ").next()?.trim_end_matches('.')))
}
