//! What the command line finds, from a cluster snapshot and a policy. Does no I/O.

mod accelerators;
pub mod audit;
pub mod check;
pub mod diff;
mod expiry;
pub mod explain;
pub mod formatting;
pub mod init;
mod node_supply;
mod node_traits;
pub mod outage;
pub mod policy_warnings;
pub mod pool_usage;
pub mod pools;
mod present_pools;
pub mod preview;
pub mod rejected_nodes;
pub mod rule_text;
mod scheduler_input;
mod unmodelled;
mod workload_pods;
