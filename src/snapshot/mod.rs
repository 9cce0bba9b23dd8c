//! Kubernetes objects as JSON, read into the views that poolguard keeps. Does no I/O.

mod cluster_snapshot;
mod controller_settings;
pub mod files;
mod interned_pod;
mod listing;
mod records;

use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::DeserializeSeed;

use crate::api::ObjectKind;

pub use cluster_snapshot::{ClusterSnapshot, Manifest};
pub use controller_settings::ControllerSettings;
pub use interned_pod::InternedPod;
pub use listing::list;
pub use records::{Owner, PodRecord, Reference, WorkloadRecord};

/// One object, of a kind that has been read from it or from its list.
#[derive(Clone, Copy, Debug)]
pub struct Object<'a> {
    pub kind: ObjectKind,
    pub json: &'a str,
}

/// Which field of an object cannot be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

impl From<serde_json::Error> for ParseError {
    /// Leaves out the line and column, which are those of JSON that the user never saw.
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        let cause = text.split(" at line ").next().unwrap_or_default();
        let needs_quotes = cause.ends_with("expected a string");
        Self(format!("{cause}{}", if needs_quotes { ". Put it in quotes" } else { "" }))
    }
}

/// `place` says where the JSON is in its object, and is empty for the object itself.
fn parse<'a, T: Deserialize<'a>>(place: &str, json: &'a str) -> Result<T, ParseError> {
    parse_with(PhantomData, place, json)
}

fn parse_with<'a, S: DeserializeSeed<'a> + Clone>(
    reader: S,
    place: &str,
    json: &'a str,
) -> Result<S::Value, ParseError> {
    let from_start = || serde_json::Deserializer::from_str(json);
    reader.clone().deserialize(&mut from_start()).map_err(|error| {
        // Tracking the path costs time, so it is done only once there is an error to place.
        let mut track = serde_path_to_error::Track::new();
        reader
            .deserialize(serde_path_to_error::Deserializer::new(&mut from_start(), &mut track))
            .ok();
        let path = format!("{place}.{}", track.path());
        match (path.trim_matches('.'), ParseError::from(error)) {
            ("", cause) => cause,
            (path, cause) => ParseError(format!("{path}: {cause}")),
        }
    })
}
