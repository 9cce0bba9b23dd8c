//! Labels, and the selectors that match them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<&'static str, &'static str>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// One entry of `matchExpressions` or `matchFields`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, values: &[&str]) -> Self {
        let values = values.iter().map(|value| value.to_string()).collect();
        Self { key: key.into(), operator, values }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&*self.key).copied())
    }

    /// `None` stands for a label that is absent.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = || self.values.iter().any(|listed| Some(&**listed) == value);
        let number = || value?.parse::<i64>().ok();
        let bound = || self.values[0].parse::<i64>().unwrap();
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => number().is_some_and(|number| number > bound()),
            Operator::Lt => number().is_some_and(|number| number < bound()),
        }
    }
}

/// A label selector in a policy.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    pub match_expressions: Vec<Requirement>,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }
}
