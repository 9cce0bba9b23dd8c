//! Label selectors, kept beside their negation so that a pod can be steered either way.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::requirement::can_hold_together;
use super::{Operator, Requirement, Text};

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

    /// Whether any object could match.
    pub fn is_satisfiable(&self) -> bool {
        self.requirements.iter().all(|one| {
            can_hold_together(self.requirements.iter().filter(|other| other.key == one.key))
        })
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", itertools::join(&self.requirements, " and "))
    }
}

pub(super) fn holds(requirement: &Requirement<'_>, labels: &Labels<'_>) -> bool {
    requirement.accepts(labels.get(&*requirement.key).map(|value| &**value))
}
