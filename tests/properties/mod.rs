//! The promises of docs/rules.md, over generated policies, clusters and pods.
//!
//! `PROPTEST_CASES` sets how many cases each property runs, and `POOLGUARD_TEST_SEED` which ones.
//! A case is one policy and one cluster, with a few pods.

mod admitted_for;
mod bindings;
mod case;
mod default_pool;
mod diff;
mod expiry;
pub mod generate;
mod index;
pub mod model;
mod modes;
mod per_namespace_label;
mod pods;
mod routing;
pub mod runner;
mod runtime_class;
mod waiting_pod;
mod webhook;
mod workloads;
