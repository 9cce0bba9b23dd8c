//! Writes a verdict or a refusal as an AdmissionReview.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use super::findings;
use crate::admission::{Outcome, Verdict};
use crate::api::cut_to;

/// A parser's error quotes the value that it choked on, which may be megabytes long.
const MAX_REFUSAL_BYTES: usize = 1_024;

/// The initial size of the buffer for an answer, which most fit in.
const USUAL_ANSWER_BYTES: usize = 1_000;

/// Why a review got no verdict. The request is then refused, never admitted.
#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error("poolguard cannot read this AdmissionReview: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("this AdmissionReview is over poolguard's limit of {0} MiB")]
    TooLarge(usize),
    #[error("this AdmissionReview did not arrive whole: {0}")]
    Interrupted(String),
    #[error("poolguard has no room for a review of this size just now. Try again")]
    Busy,
    #[error("poolguard failed on this AdmissionReview. This is a bug; its log says more")]
    Bug,
}

impl ReviewError {
    /// The cause, at a length that fits a log line.
    pub fn message(&self) -> String {
        cut_to(&self.to_string(), MAX_REFUSAL_BYTES).to_owned()
    }

    fn status(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Malformed(_) | Self::Interrupted(_) => (StatusCode::BAD_REQUEST, "BadRequest"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge"),
            Self::Busy => (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"),
            Self::Bug => (StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionReview<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: AdmissionResponse<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<ResponseStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "<[u8]>::is_empty", serialize_with = "as_bytes")]
    patch: &'a [u8],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, Cow<'a, str>>,
}

/// The `metav1.Status` that says why a request is not allowed.
#[derive(Serialize)]
struct ResponseStatus {
    code: u16,
    reason: &'static str,
    message: String,
}

/// Writes bytes as Go's JSON does. As a string, they would be searched for characters to escape.
struct BytesInBase64;

impl Formatter for BytesInBase64 {
    fn write_byte_array<W: ?Sized + Write>(
        &mut self,
        json: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        write!(json, "\"{}\"", BASE64_STANDARD.encode(bytes))
    }
}

fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// The response that carries a verdict.
pub fn answer(uid: &str, verdict: &Verdict) -> Response {
    let patch = (!verdict.patch.is_empty()).then(|| verdict.patch.json());
    let denial = || ResponseStatus {
        code: StatusCode::FORBIDDEN.as_u16(),
        reason: "Forbidden",
        message: findings::denial(verdict),
    };
    let mut response = AdmissionResponse {
        uid,
        allowed: verdict.is_allowed(),
        status: (!verdict.is_allowed()).then(denial),
        patch_type: patch.map(|_| "JSONPatch"),
        patch: patch.unwrap_or_default(),
        warnings: findings::warnings(verdict),
        audit_annotations: BTreeMap::new(),
    };
    response.audit_annotations.extend(
        Outcome::ALL
            .into_iter()
            .filter_map(|outcome| Some((outcome.name(), verdict.summary(outcome)?))),
    );
    http_response(StatusCode::OK, response)
}

/// The response to a review that got no verdict. With a uid it is a denial. Without one the API
/// server could not match it to its request, so it is an HTTP error.
pub fn refuse(uid: Option<&str>, error: &ReviewError) -> Response {
    let (code, reason) = error.status();
    let status = Some(ResponseStatus { code: code.as_u16(), reason, message: error.message() });
    let response =
        AdmissionResponse { uid: uid.unwrap_or_default(), status, ..AdmissionResponse::default() };
    http_response(if uid.is_some() { StatusCode::OK } else { code }, response)
}

fn http_response(code: StatusCode, response: AdmissionResponse<'_>) -> Response {
    let review =
        AdmissionReview { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response };
    let mut json = Vec::with_capacity(USUAL_ANSWER_BYTES);
    let mut serializer = serde_json::Serializer::with_formatter(&mut json, BytesInBase64);
    if review.serialize(&mut serializer).is_err() {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    let content_type = (header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    (code, [content_type], Body::from(json)).into_response()
}
