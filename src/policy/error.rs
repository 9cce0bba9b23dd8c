//! What is wrong with a policy, and where.

use std::fmt;
use std::sync::Arc;

use serde_saphyr::{Error, Location, MessageFormatter, UserMessageFormatter};

use super::Place;

/// Every problem found in one policy.
#[derive(Debug, thiserror::Error)]
pub struct PolicyError {
    pub problems: Vec<Problem>,
}

/// One mistake, with its cause and its fix.
#[derive(Debug)]
pub struct Problem {
    pub place: Place,
    pub column: u64,
    pub message: String,
}

impl Problem {
    /// A problem with no place of its own is reported at the start of the file.
    pub(super) fn new(
        file: &Arc<str>,
        place: Option<Location>,
        message: impl Into<String>,
    ) -> Self {
        let (line, column) = place.map_or((1, 1), |place| (place.line(), place.column()));
        Self {
            place: Place { file: file.clone(), line: line.max(1) },
            column: column.max(1),
            message: message.into(),
        }
    }

    pub(super) fn of_parser(file: &Arc<str>, error: Error) -> Self {
        let cause = UserMessageFormatter.format_message(&error);
        let message = match &error {
            Error::Unexpected { expected: "sequence start", .. } => {
                "a list belongs here. Write [a, b], or start each entry with \"- \"".to_owned()
            }
            Error::Unexpected { expected: "mapping start", .. } => {
                "keys and values belong here. Write {key: value}, or indent them below".to_owned()
            }
            Error::Unexpected { expected: "string scalar", .. } | Error::NullIntoString { .. } => {
                "one name or value belongs here. Write it, in quotes if it is empty or \"null\""
                    .to_owned()
            }
            Error::InvalidScalar { ty, .. } => {
                let wanted = if *ty == "boolean" { "true or false" } else { "a whole number" };
                format!("{wanted} belongs here. Write it without quotes")
            }
            Error::DuplicateMappingKey { .. } => format!("{cause}. Merge the two, or remove one"),
            Error::SerdeMissingField { .. } => format!("{cause}. Add it"),
            Error::ExternalMessage { .. } | Error::UnknownAnchor { .. } => {
                format!(
                    "this is not valid YAML: {cause}. Indent with spaces, and put names with \"*\" in quotes"
                )
            }
            _ => cause.into_owned(),
        };
        // The parser quotes the file's own keys and values.
        Self::new(file, error.location(), message.replace(char::is_control, "\u{fffd}"))
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines =
            self.problems.iter().map(|Problem { place: Place { file, line }, column, message }| {
                format!("{file}:{line}:{column}: {message}")
            });
        f.write_str(&itertools::join(lines, "\n"))
    }
}
