//! What a pod says about other pods: topology spread, and pod affinity of both signs.

use std::fmt;

use itertools::Itertools;
use serde::Deserialize;

use super::selector::holds;
use super::{Labels, Operator, Requirement, Text, nullable};

/// A label selector as it is written in a pod.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSelector<'a> {
    #[serde(borrow, deserialize_with = "nullable")]
    match_labels: Labels<'a>,
    #[serde(borrow, deserialize_with = "nullable")]
    match_expressions: Vec<Requirement<'a>>,
}

impl<'a> PodSelector<'a> {
    pub fn matches(&self, labels: &Labels<'_>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(&**key) == Some(value))
            && self.match_expressions.iter().all(|requirement| holds(requirement, labels))
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Compares each of the keys with a pod's own value for it, where the pod has one.
    fn compare(&mut self, keys: &[Text<'a>], operator: &Operator, own: &Labels<'a>) {
        let requirement = |key: &Text<'a>| {
            let values = [own.get(key)?.clone()].into();
            Some(Requirement { key: key.clone(), operator: operator.clone(), values })
        };
        self.match_expressions.extend(keys.iter().filter_map(requirement));
    }
}

impl fmt::Display for PodSelector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("any labels");
        }
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(ToString::to_string);
        write!(f, "{}", labels.chain(expressions).format(", "))
    }
}

/// One entry of `topologySpreadConstraints`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopologySpreadConstraint<'a> {
    pub max_skew: u32,
    #[serde(borrow)]
    pub topology_key: Text<'a>,
    pub when_unsatisfiable: WhenUnsatisfiable,
    pub min_domains: Option<usize>,
    pub node_affinity_policy: Option<NodeInclusionPolicy>,
    pub node_taints_policy: Option<NodeInclusionPolicy>,
    #[serde(borrow)]
    label_selector: Option<PodSelector<'a>>,
    #[serde(borrow, default, deserialize_with = "nullable")]
    match_label_keys: Vec<Text<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum WhenUnsatisfiable {
    DoNotSchedule,
    ScheduleAnyway,
}

/// Whether nodes that the pod cannot use are left out of the domains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum NodeInclusionPolicy {
    Honor,
    Ignore,
}

impl<'a> TopologySpreadConstraint<'a> {
    /// The pods that count beside one with these labels. `None` selects no pod.
    pub fn peers(&self, own: &Labels<'a>) -> Option<PodSelector<'a>> {
        let mut selector = self.label_selector.clone()?;
        selector.compare(&self.match_label_keys, &Operator::In, own);
        Some(selector)
    }
}

/// `podAffinity` or `podAntiAffinity`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodAffinity<'a> {
    #[serde(borrow, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    #[serde(deserialize_with = "nullable")]
    pub required: Vec<PodAffinityTerm<'a>>,
    #[serde(borrow, rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    #[serde(deserialize_with = "nullable")]
    pub preferred: Vec<WeightedPodAffinityTerm<'a>>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct WeightedPodAffinityTerm<'a> {
    pub weight: i32,
    #[serde(borrow, rename = "podAffinityTerm")]
    pub term: PodAffinityTerm<'a>,
}

/// Some pods, and the node label that says what "beside them" means.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAffinityTerm<'a> {
    #[serde(borrow)]
    pub topology_key: Text<'a>,
    /// `None` selects no pod.
    #[serde(borrow)]
    pub label_selector: Option<PodSelector<'a>>,
    #[serde(borrow, deserialize_with = "nullable")]
    pub namespaces: Vec<Text<'a>>,
    #[serde(borrow)]
    pub namespace_selector: Option<PodSelector<'a>>,
    #[serde(borrow, deserialize_with = "nullable")]
    match_label_keys: Vec<Text<'a>>,
    #[serde(borrow, deserialize_with = "nullable")]
    mismatch_label_keys: Vec<Text<'a>>,
}

impl PodAffinityTerm<'_> {
    /// Whether it looks only in its own pod's namespace.
    pub fn is_local(&self) -> bool {
        self.namespaces.is_empty() && self.namespace_selector.is_none()
    }
}

impl<'a> PodAffinity<'a> {
    pub fn all(&self) -> impl Iterator<Item = &PodAffinityTerm<'a>> {
        self.required.iter().chain(self.preferred.iter().map(|weighted| &weighted.term))
    }

    pub(super) fn merge_label_keys(&mut self, own: &Labels<'a>) {
        let preferred = self.preferred.iter_mut().map(|weighted| &mut weighted.term);
        for term in self.required.iter_mut().chain(preferred) {
            if let Some(selector) = &mut term.label_selector {
                selector.compare(&term.match_label_keys, &Operator::In, own);
                selector.compare(&term.mismatch_label_keys, &Operator::NotIn, own);
            }
        }
    }
}
