//! A steady stream of requests that fail if no replica answers them.

use std::thread;
use std::time::Duration;

use super::{RealCluster, sleeping_pod};
use crate::support::api::Api;
use crate::support::command::within;
use crate::support::objects::{TOLERATE_ALL, pod, required_terms};

/// Between rounds, so that the cluster keeps most of a small machine.
const PAUSE: Duration = Duration::from_millis(20);
/// Fewer than this would prove little.
const MIN_ROUNDS: usize = 50;

/// While `change` runs, every GPU pod must be routed, and every trespasser denied as one.
pub fn assert_no_request_fails(cluster: &RealCluster, change: impl FnOnce() + Send) {
    assert_eq!(failures_during(cluster, change).first(), None);
}

/// What went wrong with each request that was not answered in that way.
pub fn failures_during(cluster: &RealCluster, change: impl FnOnce() + Send) -> Vec<String> {
    let api = Api::of(&cluster.0, "admin");
    let [gpu_pod, trespasser] =
        [sleeping_pod(1), pod(&[TOLERATE_ALL])].map(|pod| within("default", pod));
    let (mut rounds, mut failures) = (0, Vec::new());
    thread::scope(|scope| {
        let changing = scope.spawn(change);
        while !changing.is_finished() {
            let (routed, denied) = (api.dry_run(&gpu_pod), api.dry_run(&trespasser));
            if required_terms(&routed.body)[0]["matchExpressions"][0]["key"] != "gpu" {
                failures.push(routed.error().unwrap_or("a GPU pod was not routed").to_owned());
            }
            let denial = denied.error().unwrap_or("a trespasser was admitted");
            if !denial.contains("spec.tolerations[0] (any key, Exists) lets this pod onto") {
                failures.push(denial.to_owned());
            }
            rounds += 1;
            thread::sleep(PAUSE);
        }
    });
    println!("{} of {} requests failed", failures.len(), 2 * rounds);
    assert!(rounds >= MIN_ROUNDS, "only {rounds} rounds");
    failures
}
