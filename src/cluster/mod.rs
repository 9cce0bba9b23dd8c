//! Facts about a live cluster: watched into slim caches, and looked up on a miss.

mod kinds;
mod knowledge;
mod lookup;
mod object;
mod watch;

pub use knowledge::{Knowledge, Revision};
pub use object::Watched;
