//! Reads a request's body within limits of size, time and memory.
//!
//! A small body is read at once. A larger one first reserves its length from a memory budget, and
//! waits if the budget is spent, so many large reviews at once cannot exhaust the pod's memory.
//! One that stalls then loses its reservation.

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Duration, Instant, sleep, sleep_until, timeout_at};

use crate::server::review::ReviewError;

/// The API server's largest review holds two objects of up to 3 MiB each.
const MAX_MEBIBYTES: usize = 8;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;
/// A client reads no answer until it has finished sending, so an oversized body is read and
/// discarded, up to this length.
const MAX_DISCARDED_BYTES: usize = 8 * MAX_BYTES;
/// The longest that an API server waits for a webhook.
const MAX_TIME: Duration = Duration::from_secs(30);
/// A body that has reserved memory keeps others waiting, so it has less time to arrive.
const MAX_TIME_WITH_RESERVATION: Duration = Duration::from_secs(10);

/// Nearly every review is this small, and needs no reservation.
const SMALL_BYTES: usize = 64 << 10;
/// Bodies of each range of sizes have a budget of their own, so that larger ones cannot hold them up.
static BUDGETS: [Budget; 3] =
    [Budget::up_to(256 << 10), Budget::up_to(1 << 20), Budget::up_to(MAX_BYTES)];
const BUDGET_BYTES: usize = 4 * MAX_BYTES;
/// While others wait for memory, a body must keep up this rate after the grace time, or give up its
/// own. An API server sends a hundred times as fast.
const MIN_BYTES_PER_MILLISECOND: usize = 4_000;
const GRACE_TIME: Duration = Duration::from_millis(250);

struct Budget {
    largest_body: usize,
    free_bytes: Semaphore,
}

/// Memory that a body holds, and since when.
struct Reservation {
    _permit: SemaphorePermit<'static>,
    budget: &'static Budget,
    since: Instant,
}

/// A request's body. Dropping it returns its memory to the budget.
#[derive(Default)]
pub struct BodyBuffer {
    /// Most bodies arrive in one frame, which is kept without copying.
    single_frame: Option<Bytes>,
    /// The frames of any other body, joined.
    joined: Vec<u8>,
    reservation: Option<Reservation>,
}

impl BodyBuffer {
    /// What has been read. After an error that is the start of the body, which holds the uid.
    pub fn bytes(&self) -> &[u8] {
        self.single_frame.as_deref().unwrap_or(&self.joined)
    }

    /// Reads the body to its end. One with no `Content-Length` is expected to be of the largest size.
    pub async fn read(&mut self, mut body: Body) -> Result<(), ReviewError> {
        let content_length =
            body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let expected_length = content_length.unwrap_or(MAX_BYTES);
        let (mut length, mut deadline) = (0, Instant::now() + MAX_TIME);
        let failure = loop {
            let data = match self.in_time(deadline, body.frame()).await? {
                Some(Some(Ok(frame))) if length <= MAX_DISCARDED_BYTES => {
                    frame.into_data().unwrap_or_default()
                }
                Some(Some(Ok(_)) | None) => break None,
                Some(Some(Err(error))) => break Some(error.to_string()),
                None => break Some("it was sent too slowly".to_owned()),
            };
            if length == 0 && content_length == Some(data.len()) && data.len() <= SMALL_BYTES {
                self.single_frame = Some(data);
                return Ok(());
            }
            self.joined.reserve(expected_length.min(SMALL_BYTES).saturating_sub(length));
            length += data.len();
            if length > SMALL_BYTES && expected_length.max(length) > MAX_BYTES {
                continue;
            }
            if length > SMALL_BYTES && self.reservation.is_none() {
                self.reservation = Some(reserve_memory(expected_length, deadline).await?);
                self.joined.reserve_exact(expected_length.saturating_sub(self.joined.len()));
                deadline = Instant::now() + MAX_TIME_WITH_RESERVATION;
            }
            self.joined.extend_from_slice(&data);
        };
        match failure {
            _ if expected_length.max(length) > MAX_BYTES => {
                Err(ReviewError::TooLarge(MAX_MEBIBYTES))
            }
            Some(cause) => Err(ReviewError::Interrupted(cause)),
            None => Ok(()),
        }
    }

    /// The next frame, or `None` at the deadline. Fails if the body falls behind while others wait for
    /// its memory.
    async fn in_time<T>(
        &self,
        deadline: Instant,
        frame: impl Future<Output = T>,
    ) -> Result<Option<T>, ReviewError> {
        let Some(Reservation { budget, since, .. }) = &self.reservation else {
            return Ok(timeout_at(deadline, frame).await.ok());
        };
        let earned = Duration::from_millis((self.joined.len() / MIN_BYTES_PER_MILLISECOND) as u64);
        let holds_up_others = async {
            sleep_until(*since + GRACE_TIME + earned).await;
            // A waiter takes whatever is free, until it has enough.
            while budget.free_bytes.available_permits() > 0 {
                sleep(GRACE_TIME / 10).await;
            }
        };
        tokio::select! {
            biased;
            frame = timeout_at(deadline, frame) => Ok(frame.ok()),
            () = holds_up_others => Err(ReviewError::Busy),
        }
    }
}

impl Budget {
    const fn up_to(largest_body: usize) -> Self {
        Self { largest_body, free_bytes: Semaphore::const_new(BUDGET_BYTES) }
    }
}

/// Waits until the budget has this many bytes free.
async fn reserve_memory(bytes: usize, deadline: Instant) -> Result<Reservation, ReviewError> {
    let budget = BUDGETS
        .iter()
        .find(|budget| bytes <= budget.largest_body)
        .ok_or(ReviewError::TooLarge(MAX_MEBIBYTES))?;
    let granted = timeout_at(
        deadline,
        budget.free_bytes.acquire_many(u32::try_from(bytes).unwrap_or(u32::MAX)),
    )
    .await;
    let permit = granted.ok().and_then(Result::ok).ok_or(ReviewError::Busy)?;
    Ok(Reservation { _permit: permit, budget, since: Instant::now() })
}
