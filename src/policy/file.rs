//! The files that a policy is written in, and places in them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::api::Text;

/// One of a policy's files, or one key of its ConfigMap.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyFile {
    /// How errors name it.
    pub path: String,
    pub bytes: Vec<u8>,
}

impl PolicyFile {
    /// Orders files by their own names first, so that a ConfigMap, which has no folders, agrees.
    pub(super) fn order(&self) -> (String, String) {
        let name = Path::new(&self.path).file_name().unwrap_or_default();
        (name.to_string_lossy().into_owned(), self.path.clone())
    }
}

/// A line in one of a policy's files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: Arc<str>,
    pub line: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} of {}", self.line, Text::from(&*self.file))
    }
}
