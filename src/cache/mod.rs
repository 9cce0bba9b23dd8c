//! The server's copy of the cluster objects that verdicts read. Watches keep it up to date, and an
//! object that it lacks is looked up in the API server.

mod cluster_cache;
mod kinds;
mod lookup;
mod object_watch;
mod watch;
mod watch_status;

pub use cluster_cache::{ClusterCache, PolicyRevision};
pub use object_watch::ObjectWatch;
pub(crate) use watch::events_of;
pub(crate) use watch_status::WatchStatus;
