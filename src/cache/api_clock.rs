//! The API server's clock, read from the `Date` of its answers. It is the API server that accepts or
//! refuses a certificate, so replicas go by its clock, and agree on that and on when a rule expires, even if one of theirs is wrong.

use std::time::{Instant, SystemTime};

use axum::http::{HeaderMap, header};
use parking_lot::Mutex;

/// Its time in the latest answer, and when that came.
static LATEST: Mutex<Option<(SystemTime, Instant)>> = Mutex::new(None);

pub(super) fn observe(headers: &HeaderMap) {
    let date = headers
        .get(header::DATE)
        .and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
    if let Some(date) = date {
        *LATEST.lock() = Some((date, Instant::now()));
    }
}

/// To within a second. This machine's time until there has been an answer.
pub fn now() -> SystemTime {
    LATEST.lock().map_or_else(SystemTime::now, |(date, received)| date + received.elapsed())
}
