//! Label selectors, kept beside their negation so that a pod can be steered either way.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::requirement::can_hold_together;
use super::{Operator, Requirement, Text, names};

/// The labels of an object, or a pod's `nodeSelector`.
pub type Labels<'a> = BTreeMap<Text<'a>, Text<'a>>;

/// The operators of a label selector. Each has an exact opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl fmt::Display for LabelOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
        })
    }
}

/// Requirements that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSelector {
    requirements: Vec<Requirement<'static>>,
    negations: Vec<Requirement<'static>>,
}

impl LabelSelector {
    /// Adds a requirement.
    pub fn require(&mut self, key: &str, operator: LabelOperator, values: &[&str]) {
        let (wanted, opposite) = match operator {
            LabelOperator::In => (Operator::In, Operator::NotIn),
            LabelOperator::NotIn => (Operator::NotIn, Operator::In),
            LabelOperator::Exists => (Operator::Exists, Operator::DoesNotExist),
            LabelOperator::DoesNotExist => (Operator::DoesNotExist, Operator::Exists),
        };
        let key = Text::from(key.to_owned());
        let values: IndexSet<_> = values.iter().map(|value| value.to_string().into()).collect();
        self.requirements.push(Requirement {
            key: key.clone(),
            operator: wanted,
            values: values.clone(),
        });
        self.negations.push(Requirement { key, operator: opposite, values });
    }

    /// What a selected object meets, all of them.
    pub fn requirements(&self) -> &[Requirement<'static>] {
        &self.requirements
    }

    /// What any other object meets, at least one of them.
    pub fn negations(&self) -> &[Requirement<'static>] {
        &self.negations
    }

    /// Whether it selects an object with these labels.
    pub fn matches(&self, labels: &Labels<'_>) -> bool {
        self.requirements.iter().all(|requirement| holds(requirement, labels))
    }

    /// Whether it selects every object that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.negations.iter().all(|negation| {
            !can_hold_together(
                other.requirements.iter().filter(|held| held.key == negation.key).chain([negation]),
            )
        })
    }

    /// Whether any object could match.
    pub fn is_satisfiable(&self) -> bool {
        self.requirements.iter().all(|requirement| {
            can_hold_together(self.requirements.iter().filter(|other| other.key == requirement.key))
        })
    }
}

/// Text that is not a label selector.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "\"{0}\" is not part of a selector. Write key=value, key!=value, key in (a,b), key notin (a,b), key or !key"
)]
pub struct SelectorSyntaxError(Text<'static>);

/// Reads what `kubectl --selector` takes. Empty text selects everything.
impl FromStr for LabelSelector {
    type Err = SelectorSyntaxError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut selector, mut is_in_a_list) = (Self::default(), false);
        let is_between_parts = |c| {
            is_in_a_list = c == '(' || is_in_a_list && c != ')';
            c == ',' && !is_in_a_list
        };
        for part in text.split(is_between_parts).map(str::trim).filter(|_| !text.trim().is_empty())
        {
            let is_valid = |(key, _, values): &(&str, _, Vec<&str>)| {
                names::is_qualified_name(key)
                    && values.iter().all(|value| names::is_label_value(value))
            };
            let (key, operator, values) = part_of_selector(part)
                .filter(is_valid)
                .ok_or_else(|| SelectorSyntaxError(part.to_owned().into()))?;
            selector.require(key, operator, &values);
        }
        Ok(selector)
    }
}

fn part_of_selector(text: &str) -> Option<(&str, LabelOperator, Vec<&str>)> {
    use LabelOperator::{DoesNotExist, Exists, In, NotIn};
    if let Some((head, list)) = text.split_once('(') {
        let (key, word) = head.trim_end().rsplit_once(' ')?;
        let (_, operator) =
            [("in", In), ("notin", NotIn)].into_iter().find(|(known, _)| *known == word)?;
        return Some((
            key.trim(),
            operator,
            list.strip_suffix(')')?.split(',').map(str::trim).collect(),
        ));
    }
    let compared =
        [("!=", NotIn), ("==", In), ("=", In)].into_iter().find_map(|(sign, operator)| {
            text.split_once(sign).map(|(key, value)| (key.trim(), operator, vec![value.trim()]))
        });
    let absent = || text.strip_prefix('!').map(|key| (key.trim(), DoesNotExist, Vec::new()));
    compared.or_else(absent).or(Some((text, Exists, Vec::new())))
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", itertools::join(&self.requirements, " and "))
    }
}

pub(super) fn holds(requirement: &Requirement<'_>, labels: &Labels<'_>) -> bool {
    requirement.accepts(labels.get(&*requirement.key).map(|value| &**value))
}
