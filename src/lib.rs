//! poolguard routes pods to their node pools and keeps everyone else out.
//!
//! `ARCHITECTURE.md` maps the modules, and says where a change goes.

#![warn(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

pub mod admission;
pub mod api;
pub mod cache;
pub mod cli;
pub mod controller;
mod critical_tasks;
mod metrics;
pub mod policy;
pub mod reports;
pub mod scheduler;
pub mod server;
pub mod snapshot;
