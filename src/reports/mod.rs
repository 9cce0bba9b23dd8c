//! What the command line finds, from a census and a policy. Does no I/O.

mod accelerators;
pub mod audit;
pub mod check;
pub mod init;
pub mod phrasing;
mod tenants;
