//! A pod's `topologySpreadConstraints`.

use serde::Deserialize;

use super::{Labels, Operator, PodSelector, Text, nullable};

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

/// `Honor` leaves out of the skew the nodes that the pod's affinity, or their taints, rule out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum NodeInclusionPolicy {
    Honor,
    Ignore,
}

impl<'a> TopologySpreadConstraint<'a> {
    /// `labelSelector`, with `matchLabelKeys` filled in from the pod's labels. `None` selects no pod.
    pub fn selector_for(&self, pod_labels: &Labels<'a>) -> Option<PodSelector<'a>> {
        let mut selector = self.label_selector.clone()?;
        selector.add_label_keys(&self.match_label_keys, &Operator::In, pod_labels);
        Some(selector)
    }
}
