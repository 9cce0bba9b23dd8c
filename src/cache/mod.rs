//! Facts about a live cluster: watched into slim caches, looked up on a miss, or listed once.

mod cluster_cache;
mod kinds;
mod lookup;
mod object_watch;
mod watch;

pub use cluster_cache::{ClusterCache, Revision};
pub use object_watch::ObjectWatch;
