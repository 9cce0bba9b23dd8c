//! The server's copy of the cluster objects that verdicts read. Watches keep it up to date, and an
//! object that it lacks is looked up in the API server.

pub mod api_clock;
mod cluster_cache;
pub mod discovery;
mod dynamic_resource;
mod kinds;
mod lookup;
mod object_watch;
pub mod slow_reviews;
mod watch;
mod watch_status;

pub use cluster_cache::{ClusterCache, PolicyRevision};
pub(crate) use dynamic_resource::impl_dynamic_resource;
pub use object_watch::ObjectWatch;
pub use watch_status::{READ_TIMEOUT, WatchStatus};
