//! One condition on one label, and whether several can hold at once.

use std::fmt;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{Text, nullable};

/// The longest name of a node. A label's value is shorter still.
const MAX_VALUE_BYTES: usize = 253;

/// How a requirement compares a label with its values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// An operator that this version does not know. It proves nothing about any node.
    #[serde(untagged)]
    Unknown(String),
}

/// As it is written in a selector.
impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
            Self::Unknown(name) => return write!(f, "Unknown({name:?})"),
        })
    }
}

/// One entry of `matchExpressions` or `matchFields`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirement<'a> {
    #[serde(borrow)]
    pub key: Text<'a>,
    pub operator: Operator,
    #[serde(
        borrow,
        default,
        deserialize_with = "nullable",
        skip_serializing_if = "IndexSet::is_empty"
    )]
    pub values: IndexSet<Text<'a>>,
}

impl<'a> Requirement<'a> {
    /// That the label have one of these values.
    pub fn one_of(key: impl Into<Text<'a>>, values: impl IntoIterator<Item = Text<'a>>) -> Self {
        Self { key: key.into(), operator: Operator::In, values: values.into_iter().collect() }
    }

    /// Whether it holds for a label with this value, or with `None` for a missing label.
    pub fn accepts(&self, label: Option<&str>) -> bool {
        // Hashing such a value again for each pool would be slow, and it equals no real one.
        let label = label.map(|value| if value.len() > MAX_VALUE_BYTES { "/" } else { value });
        let listed = || label.is_some_and(|value| self.values.contains(value));
        let number_and_bound = || label?.parse::<i64>().ok().zip(self.bound());
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::Gt => number_and_bound().is_some_and(|(number, bound)| number > bound),
            Operator::Lt => number_and_bound().is_some_and(|(number, bound)| number < bound),
            Operator::Unknown(_) => false,
        }
    }

    /// Frees the requirement from its document.
    pub(super) fn into_owned(self) -> Requirement<'static> {
        let values = self.values.into_iter().map(Text::into_owned).collect();
        Requirement { key: self.key.into_owned(), operator: self.operator, values }
    }

    /// Its size: itself and its values.
    pub(super) fn entries(&self) -> usize {
        1 + self.values.len()
    }

    /// Whether this version can reason about it.
    pub(super) fn is_understood(&self) -> bool {
        !matches!(self.operator, Operator::Unknown(_))
    }

    fn bound(&self) -> Option<i64> {
        self.values
            .first()
            .filter(|bound| self.values.len() == 1 && bound.len() <= MAX_VALUE_BYTES)?
            .parse()
            .ok()
    }
}

impl fmt::Display for Requirement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key, self.operator)?;
        if !self.values.is_empty() {
            f.write_str(" ")?;
            f.debug_list().entries(self.values.iter().map(|value| &**value)).finish()?;
        }
        Ok(())
    }
}

/// Whether some value of one label, or its absence, meets all these requirements on it.
pub(super) fn can_hold_together<'r>(
    requirements: impl Iterator<Item = &'r Requirement<'r>> + Clone,
) -> bool {
    let all_accept = |label| requirements.clone().all(|requirement| requirement.accepts(label));
    if all_accept(None) {
        return true;
    }
    let lists = requirements.clone().filter(|requirement| requirement.operator == Operator::In);
    if let Some(shortest) = lists.min_by_key(|list| list.values.len()) {
        return shortest.values.iter().any(|value| all_accept(Some(value)));
    }
    // A label is never negative, and NotIn cannot empty a range: "7" and "07" are both seven.
    let (mut lowest, mut highest) = (0, i128::from(i64::MAX));
    for requirement in requirements {
        match (&requirement.operator, requirement.bound().map(i128::from)) {
            (Operator::Gt, Some(bound)) => lowest = lowest.max(bound + 1),
            (Operator::Lt, Some(bound)) => highest = highest.min(bound - 1),
            (Operator::Gt | Operator::Lt | Operator::DoesNotExist, _) => return false,
            _ => {}
        }
    }
    lowest <= highest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(requirements: &[(Operator, &[&'static str])]) -> bool {
        let requirements: Vec<_> = requirements
            .iter()
            .map(|(operator, values)| Requirement {
                key: "k".into(),
                operator: operator.clone(),
                values: values.iter().copied().map(Text::from).collect(),
            })
            .collect();
        can_hold_together(requirements.iter())
    }

    #[test]
    fn not_in_is_met_by_a_missing_label() {
        assert!(hold(&[(Operator::NotIn, &["a"]), (Operator::DoesNotExist, &[])]));
        assert!(!hold(&[(Operator::Exists, &[]), (Operator::DoesNotExist, &[])]));
    }

    #[test]
    fn lists_need_a_common_value() {
        assert!(hold(&[(Operator::In, &["a", "b"]), (Operator::NotIn, &["a"])]));
        assert!(!hold(&[(Operator::In, &["a", "b"]), (Operator::In, &["c"])]));
    }

    #[test]
    fn ranges_need_an_integer_between_their_bounds() {
        assert!(hold(&[(Operator::Gt, &["1"]), (Operator::Lt, &["3"]), (Operator::NotIn, &["2"])]));
        assert!(!hold(&[(Operator::Gt, &["1"]), (Operator::Lt, &["2"])]));
        assert!(!hold(&[(Operator::Gt, &["9223372036854775807"])]));
        assert!(!hold(&[(Operator::Gt, &["many"])]));
    }
}
