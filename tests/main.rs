//! Every test outside `src`, in one binary so that it links once.

mod cluster;
mod policy;
mod properties;
mod server;
mod support;
mod verdict;
