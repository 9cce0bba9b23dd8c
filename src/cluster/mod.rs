//! Facts about a live cluster: watched into slim caches, looked up on a miss, or listed once.

mod knowledge;
mod listing;
mod lookup;
mod object;
mod watch;

pub use knowledge::{Knowledge, Revision};
pub use listing::list;
pub use object::Watched;
