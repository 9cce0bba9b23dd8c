//! What the command line finds, from a census and a policy. Does no I/O.

mod accelerators;
pub mod audit;
pub mod check;
pub mod explain;
pub mod init;
mod occupancy;
pub mod phrasing;
pub mod preview;
pub mod refusals;
mod tenants;
