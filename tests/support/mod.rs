//! What the tests share.

pub mod api;
pub mod claims;
pub mod command;
pub mod custom_workloads;
pub mod distributions;
pub mod in_process;
pub mod karpenter;
pub mod local_cluster;
pub mod mock_api;
pub mod objects;
pub mod process;
pub mod volumes;

use std::time::{Duration, Instant};

use serde_json::Value;

/// Only a hung test gets this far.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

/// A whole policy, from what follows its header.
pub fn policy_text(body: &str) -> String {
    format!("apiVersion: poolguard.dev/v1alpha1\nkind: PlacementPolicy\n{body}")
}

/// Polls until there is an answer.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = attempt() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Polls until it is so.
#[track_caller]
pub fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    eventually(what, || is_so().then_some(()));
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in {text:?}");
    }
}
