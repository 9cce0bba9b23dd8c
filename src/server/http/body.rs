//! Reads a request's body within limits of size, time and memory.

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Duration, Instant, timeout_at};

use crate::server::review::ReviewError;

/// An honest review holds two objects of up to 3 MiB each.
const MAX_MEBIBYTES: usize = 8;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;
/// A client reads no answer until it has finished sending, so this much is read and dropped.
const MAX_DRAINED_BYTES: usize = 8 * MAX_BYTES;
/// The longest that an API server waits for a webhook.
const MAX_TIME: Duration = Duration::from_secs(30);
/// A body that holds a share of memory keeps others waiting, so it has less time.
const MAX_TIME_WITH_ROOM: Duration = Duration::from_secs(10);

/// Nearly every review is this small, and never waits.
const SMALL_BYTES: usize = 64 << 10;
/// Larger ones queue for room, in two lanes so that the largest cannot hold up the rest.
const MEDIUM_BYTES: usize = 1 << 20;
static MEDIUM_ROOM: Semaphore = Semaphore::const_new(32 << 20);
static LARGE_ROOM: Semaphore = Semaphore::const_new(4 * MAX_BYTES);

/// A body, and its share of memory.
#[derive(Default)]
pub struct Received {
    /// Most bodies arrive in one piece, which is kept as it is.
    whole: Option<Bytes>,
    bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl Received {
    /// After an error, the start of the body, where the uid is.
    pub fn bytes(&self) -> &[u8] {
        self.whole.as_deref().unwrap_or(&self.bytes)
    }

    pub async fn read(&mut self, mut body: Body) -> Result<(), ReviewError> {
        let stated =
            body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let wanted = stated.unwrap_or(MAX_BYTES);
        let (mut length, mut deadline) = (0, Instant::now() + MAX_TIME);
        let failure = loop {
            let data = match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) if length <= MAX_DRAINED_BYTES => {
                    frame.into_data().unwrap_or_default()
                }
                Ok(Some(Ok(_)) | None) => break None,
                Ok(Some(Err(error))) => break Some(error.to_string()),
                Err(_) => break Some("it was sent too slowly".to_owned()),
            };
            if length == 0 && stated == Some(data.len()) && data.len() <= SMALL_BYTES {
                self.whole = Some(data);
                return Ok(());
            }
            self.bytes.reserve(wanted.min(SMALL_BYTES).saturating_sub(length));
            length += data.len();
            if length > SMALL_BYTES && wanted.max(length) > MAX_BYTES {
                continue;
            }
            if length > SMALL_BYTES && self.room.is_none() {
                self.room = Some(room_for(wanted, deadline).await?);
                self.bytes.reserve_exact(wanted.saturating_sub(self.bytes.len()));
                deadline = Instant::now() + MAX_TIME_WITH_ROOM;
            }
            self.bytes.extend_from_slice(&data);
        };
        match failure {
            _ if wanted.max(length) > MAX_BYTES => Err(ReviewError::TooLarge(MAX_MEBIBYTES)),
            Some(cause) => Err(ReviewError::Interrupted(cause)),
            None => Ok(()),
        }
    }
}

async fn room_for(
    bytes: usize,
    deadline: Instant,
) -> Result<SemaphorePermit<'static>, ReviewError> {
    let lane = if bytes <= MEDIUM_BYTES { &MEDIUM_ROOM } else { &LARGE_ROOM };
    let granted =
        timeout_at(deadline, lane.acquire_many(u32::try_from(bytes).unwrap_or(u32::MAX))).await;
    granted.ok().and_then(Result::ok).ok_or(ReviewError::Busy)
}
