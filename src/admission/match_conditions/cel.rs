//! Builds CEL conditions. Text from a policy enters them only as a string literal.

use std::fmt;

use itertools::Itertools;
use serde_json::json;

use crate::policy::NamePatterns;

/// A boolean expression. Constants fold away, since the API server pays for each operator.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cel {
    Constant(bool),
    Expression(String),
}

impl Cel {
    /// `source` must bind at least as tightly as `==`.
    pub(super) fn new(source: impl Into<String>) -> Self {
        Self::Expression(source.into())
    }

    pub(super) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, true, " || ")
    }

    pub(super) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, false, " && ")
    }

    pub(super) fn not(self) -> Self {
        match self {
            Self::Constant(value) => Self::Constant(!value),
            Self::Expression(source) => Self::new(format!("!({source})")),
        }
    }

    /// Whether some `item` of a list, or key of a map, meets the condition.
    pub(super) fn exists(collection: &str, item: &str, condition: Self) -> Self {
        match condition {
            Self::Constant(false) => condition,
            _ => Self::new(format!("{collection}.exists({item}, {condition})")),
        }
    }

    pub(super) fn is_one_of<'v>(subject: &str, values: impl IntoIterator<Item = &'v str>) -> Self {
        let values: Vec<_> = values.into_iter().unique().collect();
        if values.is_empty() {
            Self::Constant(false)
        } else {
            Self::new(format!("{subject} in {}", json!(values)))
        }
    }

    /// Whether the string is in any of the lists, globs included.
    pub(super) fn is_named<'n>(
        subject: &str,
        lists: impl IntoIterator<Item = &'n NamePatterns> + Clone,
    ) -> Self {
        if lists.clone().into_iter().any(NamePatterns::is_everything) {
            return Self::Constant(true);
        }
        let as_regex = |glob: String| glob.split('*').map(regex_syntax::escape).join(".*");
        let globs = lists
            .clone()
            .into_iter()
            .flat_map(NamePatterns::globs)
            .unique()
            .map(as_regex)
            .join("|");
        let by_glob = (!globs.is_empty()).then(|| {
            Self::new(format!("{subject}.matches({})", literal(&format!("^(?s:{globs})$"))))
        });
        Self::any(
            [Self::is_one_of(subject, lists.into_iter().flat_map(NamePatterns::exact))]
                .into_iter()
                .chain(by_glob),
        )
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Constant(_) => 0,
            Self::Expression(source) => source.len(),
        }
    }

    /// `settles_it` is the constant that decides the whole: true for `||`, false for `&&`.
    fn join(parts: impl IntoIterator<Item = Self>, settles_it: bool, operator: &str) -> Self {
        let parts: Vec<_> = parts
            .into_iter()
            .filter(|part| *part != Self::Constant(!settles_it))
            .unique()
            .collect();
        match parts.as_slice() {
            _ if parts.contains(&Self::Constant(settles_it)) => Self::Constant(settles_it),
            [] => Self::Constant(!settles_it),
            [only] => only.clone(),
            _ => Self::new(format!("({})", parts.iter().join(operator))),
        }
    }
}

impl fmt::Display for Cel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(value) => value.fmt(f),
            Self::Expression(source) => f.write_str(source),
        }
    }
}

/// Every JSON string that serde_json writes is a CEL string of the same value.
pub(super) fn literal(text: &str) -> String {
    json!(text).to_string()
}
