//! The AdmissionReview wire format.

mod envelope;
mod findings;
mod request;
mod response;

pub use request::{Review, ReviewIdentity, TypedReview, fails_open, uid_of};
pub use response::{ReviewError, answer, refuse};
