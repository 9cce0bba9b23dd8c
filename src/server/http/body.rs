//! Reads a request's body within limits of size, time and memory.
//!
//! A small body is read at once. A larger one first reserves its length from a memory budget, and
//! waits if the budget is spent, so many large reviews at once cannot exhaust the pod's memory.

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Duration, Instant, timeout_at};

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
/// Bodies up to this size have a budget of their own, so that the largest cannot hold them up.
const MEDIUM_BYTES: usize = 1 << 20;
static MEDIUM_BUDGET: Semaphore = Semaphore::const_new(32 << 20);
static LARGE_BUDGET: Semaphore = Semaphore::const_new(4 * MAX_BYTES);

/// A request's body. Dropping it returns its memory to the budget.
#[derive(Default)]
pub struct BodyBuffer {
    /// Most bodies arrive in one frame, which is kept without copying.
    single_frame: Option<Bytes>,
    /// The frames of any other body, joined.
    joined: Vec<u8>,
    reservation: Option<SemaphorePermit<'static>>,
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
            let data = match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) if length <= MAX_DISCARDED_BYTES => {
                    frame.into_data().unwrap_or_default()
                }
                Ok(Some(Ok(_)) | None) => break None,
                Ok(Some(Err(error))) => break Some(error.to_string()),
                Err(_) => break Some("it was sent too slowly".to_owned()),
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
}

/// Waits until the budget has this many bytes free.
async fn reserve_memory(
    bytes: usize,
    deadline: Instant,
) -> Result<SemaphorePermit<'static>, ReviewError> {
    let budget = if bytes <= MEDIUM_BYTES { &MEDIUM_BUDGET } else { &LARGE_BUDGET };
    let granted =
        timeout_at(deadline, budget.acquire_many(u32::try_from(bytes).unwrap_or(u32::MAX))).await;
    granted.ok().and_then(Result::ok).ok_or(ReviewError::Busy)
}
