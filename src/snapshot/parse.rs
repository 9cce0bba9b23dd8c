//! Parses JSON, with errors that name the field at fault.

use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::DeserializeSeed;

/// Which field of an object cannot be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub(super) String);

impl From<serde_json::Error> for ParseError {
    /// Leaves out the line and column, which are those of JSON that the user never saw.
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        let cause = text.split(" at line ").next().unwrap_or_default();
        let needs_quotes = cause.ends_with("expected a string");
        Self(format!("{cause}{}", if needs_quotes { ". Put it in quotes" } else { "" }))
    }
}

/// `path` says where the JSON is in its object, and is empty for the object itself.
pub(super) fn parse<'a, T: Deserialize<'a>>(path: &str, json: &'a str) -> Result<T, ParseError> {
    parse_with(PhantomData, path, json)
}

/// As [`parse`], with a reader that is chosen at run time.
pub(super) fn parse_with<'a, S: DeserializeSeed<'a> + Clone>(
    reader: S,
    path: &str,
    json: &'a str,
) -> Result<S::Value, ParseError> {
    let from_start = || serde_json::Deserializer::from_str(json);
    reader.clone().deserialize(&mut from_start()).map_err(|error| {
        // Tracking the path costs time, so it is done only once there is an error to place.
        let mut track = serde_path_to_error::Track::new();
        reader
            .deserialize(serde_path_to_error::Deserializer::new(&mut from_start(), &mut track))
            .ok();
        let path = format!("{path}.{}", track.path());
        match (path.trim_matches('.'), ParseError::from(error)) {
            ("", cause) => cause,
            (path, cause) => ParseError(format!("{path}: {cause}")),
        }
    })
}
