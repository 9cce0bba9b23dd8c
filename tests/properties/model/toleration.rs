//! Tolerations.

use serde::{Deserialize, Serialize};

use super::{Effect, Taint};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toleration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub operator: TolerationOperator,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TolerationOperator {
    Equal,
    Exists,
    /// One that a later Kubernetes may add. It may match any value, or none.
    #[serde(rename = "Resembles")]
    Unknown,
}

impl Toleration {
    /// Tolerates this taint of a node, and no other.
    pub fn of(taint: &Taint) -> Self {
        Self {
            key: Some(taint.key.into()),
            operator: TolerationOperator::Equal,
            value: taint.value.into(),
            effect: Some(taint.effect),
        }
    }

    pub(super) fn may_tolerate(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| key == taint.key)
            && self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.operator != TolerationOperator::Equal || self.value == taint.value)
    }
}
