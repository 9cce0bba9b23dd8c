//! Every test outside `src`, in one binary so that it links once.

mod cluster;
mod install;
mod policy;
mod properties;
mod server;
mod support;
mod verdict;
