//! Policies, clusters and pods over so few names that they collide all the time.
//!
//! Every policy is valid, and every pod is one that an API server accepts, or a later one might.

mod change;
mod cluster;
mod labels;
pub mod names;
mod pod;
mod policy;
mod update;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

pub use change::{Change, change};
pub use cluster::cluster_plan;
pub use labels::selector;
pub use pod::{pod, pod_request, toleration};
pub use policy::{
    any_policy, policy, policy_often_reading_namespace_labels, policy_with_overlapping_pools,
    policy_with_pools, pool,
};
pub use update::{PodUpdate, pod_update};

/// One or two of these, each once.
fn one_or_two(choices: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(choices), 1..=2).prop_map(|mut chosen| {
        chosen.dedup();
        chosen
    })
}
