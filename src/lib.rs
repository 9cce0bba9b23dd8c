//! poolguard routes pods to their node pools and keeps everyone else out.
//!
//! Each layer uses only those below it:
//!
//! | Layer | Job | I/O |
//! |---|---|---|
//! | [`cli`], [`server`] | Arguments and output; HTTPS, certificates and self-registration | yes |
//! | [`cluster`], [`manifest`] | Watches, look-ups and listings; files of objects | yes |
//! | [`reports`] | What `check`, `audit`, `init`, `explain` and `preview` find | no |
//! | [`objects`] | Slim views of Kubernetes objects | no |
//! | `metrics` | What the layers above count | no |
//! | [`admission`] | From a request to a verdict | no |
//! | [`policy`] | Strict parsing into checked types | no |
//! | [`placement`] | Taints, selectors, the scheduler's filters, and eviction | no |

#![warn(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

pub mod admission;
pub mod api;
pub mod cache;
pub mod cli;
mod metrics;
pub mod policy;
pub mod reports;
pub mod scheduler;
pub mod server;
pub mod snapshot;
