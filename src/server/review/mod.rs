//! The AdmissionReview wire format.

mod request;
mod response;

pub use request::{Change, Identity, Review, uid_of};
pub use response::{Refusal, answer, refuse};
