//! Tolerations, and which taints they match.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use super::{Taint, TaintEffect, TaintPattern, Text, nullable};

/// How a toleration compares its value with a taint's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TolerationOperator {
    #[default]
    #[serde(alias = "")]
    Equal,
    Exists,
    Gt,
    Lt,
    /// An operator that this version does not know. See [`Toleration::may_tolerate`].
    #[serde(other)]
    Unknown,
}

impl fmt::Display for TolerationOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Equal => "Equal",
            Self::Exists => "Exists",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
            Self::Unknown => "Unknown",
        })
    }
}

/// One entry of `spec.tolerations`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration<'a> {
    /// Empty matches any key.
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub key: Text<'a>,
    #[serde(deserialize_with = "nullable")]
    pub operator: TolerationOperator,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub value: Text<'a>,
    /// `None` matches any effect.
    #[serde(deserialize_with = "effect_or_any", skip_serializing_if = "Option::is_none")]
    pub effect: Option<TaintEffect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

impl Toleration<'_> {
    /// The usual way to tolerate a taint: by its value, or with `Exists` if it has none.
    pub fn of(taint: &Taint) -> Self {
        Self {
            key: taint.key.clone().into(),
            operator: if taint.value.is_empty() {
                TolerationOperator::Exists
            } else {
                TolerationOperator::Equal
            },
            value: taint.value.clone().into(),
            effect: Some(taint.effect),
            toleration_seconds: None,
        }
    }

    /// Whether it matches at least one taint of the pattern.
    pub fn tolerates(&self, taint: TaintPattern<'_>) -> bool {
        self.has_key_and_effect_of(taint) && self.accepts(taint.value)
    }

    /// The same, but an unknown operator matches any value, since a newer scheduler may know it.
    pub fn may_tolerate(&self, taint: TaintPattern<'_>) -> bool {
        self.has_key_and_effect_of(taint)
            && (self.operator == TolerationOperator::Unknown || self.accepts(taint.value))
    }

    /// Whether it matches every taint that `other` does.
    pub fn covers(&self, other: &Toleration<'_>) -> bool {
        (self.key.is_empty() || self.key == other.key)
            && (self.effect.is_none() || self.effect == other.effect)
            && match other.operator {
                TolerationOperator::Equal => self.accepts(Some(&other.value)),
                _ if self.operator == TolerationOperator::Exists => true,
                TolerationOperator::Unknown => false,
                operator => self.operator == operator && self.value == other.value,
            }
    }

    /// Frees the toleration from its document.
    pub fn into_owned(self) -> Toleration<'static> {
        Toleration {
            key: self.key.into_owned(),
            operator: self.operator,
            value: self.value.into_owned(),
            effect: self.effect,
            toleration_seconds: self.toleration_seconds,
        }
    }

    fn has_key_and_effect_of(&self, taint: TaintPattern<'_>) -> bool {
        (self.key.is_empty() || *self.key == *taint.key)
            && self.effect.is_none_or(|effect| taint.has_effect(effect))
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        let wanted = match self.operator {
            TolerationOperator::Exists => return true,
            TolerationOperator::Unknown => return false,
            TolerationOperator::Equal => return value.is_none_or(|value| *self.value == *value),
            TolerationOperator::Gt => Ordering::Greater,
            TolerationOperator::Lt => Ordering::Less,
        };
        canonical_integer(&self.value).is_some_and(|bound| {
            value.is_none_or(|value| {
                canonical_integer(value).is_some_and(|n| n.cmp(&bound) == wanted)
            })
        })
    }
}

impl fmt::Display for Toleration<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = if self.key.is_empty() { &Text::from("any key") } else { &self.key };
        match self.operator {
            TolerationOperator::Equal if self.value.is_empty() => write!(f, "{key}"),
            TolerationOperator::Equal => write!(f, "{key}={}", self.value),
            TolerationOperator::Exists => write!(f, "{key}, Exists"),
            operator => write!(f, "{key}, {operator} {}", self.value),
        }?;
        self.effect.map_or(Ok(()), |effect| write!(f, ", {effect}"))
    }
}

fn canonical_integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

fn effect_or_any<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<TaintEffect>, D::Error> {
    let text = Text::deserialize(deserializer)?;
    Ok((!text.is_empty()).then(|| text.parse().unwrap_or(TaintEffect::Unknown)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tolerates(toleration: &str, taint: &str) -> bool {
        let toleration: Toleration = serde_json::from_str(toleration).unwrap();
        toleration.tolerates(taint.parse::<Taint>().unwrap().exactly())
    }

    #[test]
    fn an_empty_operator_is_equal() {
        assert!(tolerates(r#"{"key":"a","operator":"","value":"1"}"#, "a=1:NoSchedule"));
        assert!(!tolerates(r#"{"key":"a"}"#, "a=1:NoSchedule"));
    }

    #[test]
    fn an_empty_key_or_effect_matches_any() {
        assert!(tolerates(r#"{"operator":"Exists","effect":""}"#, "a=1:NoExecute"));
        assert!(!tolerates(r#"{"operator":"Exists","effect":"NoSchedule"}"#, "a:NoExecute"));
    }

    #[test]
    fn an_unknown_operator_or_effect_parses_and_matches_nothing() {
        assert!(!tolerates(r#"{"key":"a","operator":"Like"}"#, "a:NoSchedule"));
        assert!(!tolerates(r#"{"key":"a","effect":"Never"}"#, "a:NoSchedule"));
    }

    #[test]
    fn comparisons_take_canonical_integers_only() {
        let above_900 = r#"{"key":"sla","operator":"Gt","value":"900"}"#;
        assert!(tolerates(above_900, "sla=950:NoSchedule"));
        assert!(!tolerates(above_900, "sla=900:NoSchedule"));
        assert!(!tolerates(above_900, "sla=0950:NoSchedule"));
        assert!(tolerates(r#"{"key":"sla","operator":"Lt","value":"900"}"#, "sla=8:NoSchedule"));
    }
}
