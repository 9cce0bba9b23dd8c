//! Reads a request's body within limits of size and time.

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::time::{Duration, timeout};

use super::review::Refusal;

/// An honest review holds two objects of up to 3 MiB each.
const MAX_MEBIBYTES: usize = 8;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;
/// A client reads no answer until it has finished sending, so this much is read and dropped.
const MAX_DRAINED_BYTES: usize = 8 * MAX_BYTES;
/// The longest that an API server waits for a webhook.
const MAX_TIME: Duration = Duration::from_secs(30);
/// A stated length is trusted only this far, since stating one costs the client nothing.
const MAX_RESERVED_BYTES: usize = 256 << 10;

/// Fills `bytes`, which on an error keeps the start of the body, where the uid is.
pub async fn read(mut body: Body, bytes: &mut Vec<u8>) -> Result<(), Refusal> {
    bytes.reserve(
        usize::try_from(body.size_hint().lower()).unwrap_or_default().min(MAX_RESERVED_BYTES),
    );
    let mut received = 0;
    let receive = async {
        while received <= MAX_DRAINED_BYTES
            && let Some(frame) = body.frame().await
        {
            let data = frame?.into_data().unwrap_or_default();
            received += data.len();
            if received <= MAX_BYTES {
                bytes.extend_from_slice(&data);
            }
        }
        Ok::<_, axum::Error>(())
    };
    match timeout(MAX_TIME, receive).await {
        _ if received > MAX_BYTES => Err(Refusal::TooLarge(MAX_MEBIBYTES)),
        Ok(outcome) => outcome.map_err(|error| Refusal::Interrupted(error.to_string())),
        Err(_) => Err(Refusal::Interrupted(format!("it took over {MAX_TIME:?}"))),
    }
}
