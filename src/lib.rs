//! poolguard routes pods to their node pools and keeps everyone else out.
//!
//! Each layer uses only those below it:
//!
//! | Layer | Job | I/O |
//! |---|---|---|
//! | [`cli`], [`server`] | Arguments and output; HTTPS, certificates and self-registration | yes |
//! | [`cluster`] | Watches and look-ups | yes |
//! | `metrics` | What the layers above count | no |
//! | [`admission`] | From a request to a verdict | no |
//! | [`policy`] | Strict parsing into checked types | no |
//! | [`placement`] | Taints, tolerations and selectors | no |

#![warn(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

pub mod admission;
pub mod cli;
pub mod cluster;
mod metrics;
pub mod placement;
pub mod policy;
pub mod server;
