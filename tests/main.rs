//! Every test outside `src`, in one binary so that it links once.

mod browser;
mod cluster;
mod commands;
mod end_to_end;
mod install;
mod policy;
mod properties;
mod scheduler;
mod server;
mod snapshot;
mod support;
mod verdict;
