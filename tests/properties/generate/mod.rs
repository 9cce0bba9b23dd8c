//! Policies, clusters and pods over so few names that they collide all the time.
//!
//! Every policy is valid, and every pod is one that an API server accepts.

mod cluster;
mod labels;
pub mod names;
mod pod;
mod policy;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

pub use cluster::cluster_plan;
pub use pod::{PodUpdate, pod, pod_request, pod_update, toleration};
pub use policy::{policy, policy_with_pools};

/// One or two of these, each once.
fn one_or_two(choices: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(choices), 1..=2).prop_map(|mut chosen| {
        chosen.dedup();
        chosen
    })
}
