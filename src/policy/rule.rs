//! One entry of a `route` or `allow` list.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::{Condition, ConditionInput, NamePatterns, Place};
use crate::api::{LabelOperator, LabelSelector};

/// Matches a pod that meets all of its conditions.
#[derive(Clone, Debug)]
pub struct Rule {
    pub place: Place,
    /// Why an `allow` rule is there, in its author's words.
    pub reason: Option<Arc<str>>,
    conditions: Arc<[Condition]>,
}

impl Rule {
    pub(super) fn new(
        place: Place,
        reason: Option<Arc<str>>,
        mut conditions: Vec<Condition>,
    ) -> Self {
        conditions.sort_by_key(Condition::needs_lookup);
        Self { place, reason, conditions: conditions.into() }
    }

    /// The same rule, with one more requirement in its `namespaceSelector`.
    pub(super) fn in_namespaces_with(
        &self,
        key: &str,
        operator: LabelOperator,
        values: &[&str],
    ) -> Self {
        let mut selector = self.namespace_selector().cloned().unwrap_or_default();
        selector.require(key, operator, values);
        let others = self
            .conditions
            .iter()
            .filter(|condition| !matches!(condition, Condition::NamespaceSelector(_)));
        Self::new(
            self.place.clone(),
            self.reason.clone(),
            others.cloned().chain([Condition::NamespaceSelector(selector)]).collect(),
        )
    }

    /// Those that need a look-up come last, so that a pod which fails another one causes none.
    pub fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    /// Whether one of its conditions tests this input.
    pub fn reads(&self, input: ConditionInput) -> bool {
        self.conditions.iter().any(|condition| condition.input() == input)
    }

    /// Its `namespaces`, if it has that field.
    pub fn namespaces(&self) -> Option<&NamePatterns> {
        self.conditions.iter().find_map(|condition| match condition {
            Condition::Namespaces(names) => Some(names),
            _ => None,
        })
    }

    /// Its `namespaceSelector`, if it has that field.
    pub fn namespace_selector(&self) -> Option<&LabelSelector> {
        self.conditions.iter().find_map(|condition| match condition {
            Condition::NamespaceSelector(selector) => Some(selector),
            _ => None,
        })
    }

    /// The moment from which it matches nothing.
    pub fn expires(&self) -> Option<Timestamp> {
        self.conditions.iter().find_map(|condition| match condition {
            Condition::Expires(moment) => Some(*moment),
            _ => None,
        })
    }

    /// Whether it leaves the namespace open, by saying nothing of it or by `namespaces: ["*"]`.
    pub fn applies_in_every_namespace(&self) -> bool {
        self.namespace_selector().is_none()
            && self.namespaces().is_none_or(NamePatterns::is_everything)
    }

    /// Whether it takes some namespaces, or some of their service accounts, whatever their pods say.
    pub fn dedicates_a_namespace(&self) -> bool {
        let is_identity = |condition: &Condition| match condition.input() {
            ConditionInput::Namespace | ConditionInput::ServiceAccount => true,
            ConditionInput::PodField
            | ConditionInput::ResourceRequest
            | ConditionInput::User
            | ConditionInput::Clock => false,
        };
        !self.applies_in_every_namespace() && self.conditions.iter().all(is_identity)
    }

    /// Whether it surely matches every pod that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.conditions.iter().all(|own| {
            matches!(own, Condition::Namespaces(names) if names.is_everything())
                || other.conditions.iter().any(|given| own.follows_from(given))
        })
    }

    /// Whether it says `namespaces: ["*"]` and nothing else.
    pub fn matches_every_pod(&self) -> bool {
        matches!(self.conditions(), [Condition::Namespaces(names)] if names.is_everything())
    }
}
