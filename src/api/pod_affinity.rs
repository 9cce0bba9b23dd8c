//! A pod's `podAffinity` and `podAntiAffinity`.

use serde::Deserialize;

use super::{Labels, Operator, PodSelector, Text, nullable};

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

/// Selects the pods to share a topology domain with, or not to.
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
    /// Whether `labelSelector` matches. The namespace is for the caller to check.
    pub fn selects_labels(&self, labels: &Labels<'_>) -> bool {
        self.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    /// Whether it selects only in the namespace of the pod that has it.
    pub fn is_same_namespace(&self) -> bool {
        self.namespaces.is_empty() && self.namespace_selector.is_none()
    }
}

impl<'a> PodAffinity<'a> {
    /// The required terms, then the preferred ones.
    pub fn terms(&self) -> impl Iterator<Item = &PodAffinityTerm<'a>> {
        self.required.iter().chain(self.preferred.iter().map(|weighted| &weighted.term))
    }

    pub(super) fn merge_label_keys(&mut self, pod_labels: &Labels<'a>) {
        let preferred = self.preferred.iter_mut().map(|weighted| &mut weighted.term);
        for term in self.required.iter_mut().chain(preferred) {
            if let Some(selector) = &mut term.label_selector {
                selector.add_label_keys(&term.match_label_keys, &Operator::In, pod_labels);
                selector.add_label_keys(&term.mismatch_label_keys, &Operator::NotIn, pod_labels);
            }
        }
    }
}
