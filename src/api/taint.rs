//! Taints, and patterns that stand for a family of them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Text, names};

/// A pod that tolerates this may land on a cordoned node.
pub const CORDON_KEY: &str = "node.kubernetes.io/unschedulable";

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    /// An effect that this version does not know. The scheduler ignores such a taint.
    #[serde(other)]
    Unknown,
}

impl TaintEffect {
    /// Whether the scheduler refuses the node to a pod without the toleration.
    pub fn blocks(self) -> bool {
        matches!(self, Self::NoSchedule | Self::NoExecute)
    }
}

impl fmt::Display for TaintEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
            Self::Unknown => "Unknown",
        })
    }
}

impl FromStr for TaintEffect {
    type Err = TaintSyntaxError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "NoSchedule" => Ok(Self::NoSchedule),
            "PreferNoSchedule" => Ok(Self::PreferNoSchedule),
            "NoExecute" => Ok(Self::NoExecute),
            _ => Err(TaintSyntaxError::Effect(text.to_owned().into())),
        }
    }
}

/// A taint on a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: TaintEffect,
}

/// Why some text is not a taint.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TaintSyntaxError {
    #[error("the taint \"{0}\" has no effect. Write it as key=value:NoSchedule or key:NoSchedule")]
    NoEffect(Text<'static>),
    #[error("\"{0}\" is not an effect. Use NoSchedule, PreferNoSchedule or NoExecute")]
    Effect(Text<'static>),
    #[error("\"{0}\" is not a taint key. Write it like a label key, such as example.com/gpu")]
    Key(Text<'static>),
    #[error("\"{0}\" is not a taint value. Use up to 63 letters, digits, '-', '_' and '.'")]
    Value(Text<'static>),
}

impl Taint {
    /// Checks each part as the API server would.
    pub fn new(key: &str, value: &str, effect: &str) -> Result<Self, TaintSyntaxError> {
        let (key, value) = (key.to_owned(), value.to_owned());
        if !names::is_qualified_name(&key) {
            return Err(TaintSyntaxError::Key(key.into()));
        }
        if !names::is_label_value(&value) {
            return Err(TaintSyntaxError::Value(value.into()));
        }
        Ok(Self { key, value, effect: effect.parse()? })
    }

    /// The key, value and effect in `key=value:Effect`, unchecked.
    pub fn parts_of(text: &str) -> Result<(&str, &str, &str), TaintSyntaxError> {
        let (pair, effect) = text
            .rsplit_once(':')
            .ok_or_else(|| TaintSyntaxError::NoEffect(text.to_owned().into()))?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok((key, value, effect))
    }

    /// The pattern that stands for this taint alone.
    pub fn exactly(&self) -> TaintPattern<'_> {
        TaintPattern { key: &self.key, value: Some(&self.value), effect: Some(self.effect) }
    }
}

/// Reads `key=value:Effect` and `key:Effect`, as `kubectl taint` does.
impl FromStr for Taint {
    type Err = TaintSyntaxError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value, effect) = Self::parts_of(text)?;
        Self::new(key, value, effect)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        let (key, value) = (Text::from(&*self.key), Text::from(&*self.value));
        write!(f, "{key}{equals}{value}:{}", self.effect)
    }
}

/// Every taint with one key, narrowed by a value and an effect where they are given.
#[derive(Clone, Copy, Debug)]
pub struct TaintPattern<'a> {
    pub key: &'a str,
    /// `None` stands for any value.
    pub value: Option<&'a str>,
    /// `None` stands for either blocking effect.
    pub effect: Option<TaintEffect>,
}

impl TaintPattern<'_> {
    /// Whether the taint is one of this family.
    pub fn describes(self, taint: &Taint) -> bool {
        self.key == taint.key
            && self.value.is_none_or(|value| value == taint.value)
            && self.has_effect(taint.effect)
    }

    pub(super) fn has_effect(self, effect: TaintEffect) -> bool {
        self.effect.map_or(effect.blocks(), |wanted| wanted == effect)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectl_spellings_round_trip() {
        for text in ["nvidia.com/gpu=present:NoSchedule", "spot:PreferNoSchedule"] {
            assert_eq!(text.parse::<Taint>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn each_bad_part_is_named() {
        let error = |text: &str| text.parse::<Taint>().unwrap_err();
        assert_eq!(error("a=b"), TaintSyntaxError::NoEffect("a=b".into()));
        assert_eq!(error("a:NoSchedule-"), TaintSyntaxError::Effect("NoSchedule-".into()));
        assert_eq!(error("=b:NoExecute"), TaintSyntaxError::Key("".into()));
        assert_eq!(error("a=b=c:NoExecute"), TaintSyntaxError::Value("b=c".into()));
    }
}
