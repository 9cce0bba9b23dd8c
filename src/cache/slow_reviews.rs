//! Keeps a review that takes long from delaying the others, or a probe.

use std::sync::LazyLock;

use tokio::sync::Semaphore;

/// The work that a review may take on a thread that others are waiting for: under a millisecond.
pub(super) const QUICK_WORK: usize = 100_000;
/// Reading a body of this size takes as long, unless it is made of tiny entries.
pub const QUICK_BODY_BYTES: usize = 256 << 10;

/// Leaves a core for the other reviews. Each may be parsing the largest body, so memory bounds it too.
static AT_ONCE: LazyLock<Semaphore> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new(cores.saturating_sub(1).clamp(1, 3))
});

/// Waits for its turn, and then runs `work` while another thread takes over this one's connections.
pub async fn run<T>(work: impl FnOnce() -> T) -> T {
    let _turn = AT_ONCE.acquire().await;
    tokio::task::block_in_place(work)
}
