//! The scores of `TaintToleration`, `NodeAffinity` and `InterPodAffinity`, with kube-scheduler's
//! default weights.

use itertools::Itertools;

use crate::api::{Node, PodSpec, TaintEffect};

const MAX_NODE_SCORE: i64 = 100;
const TAINT_WEIGHT: i64 = 3;
const NODE_AFFINITY_WEIGHT: i64 = 2;
const POD_AFFINITY_WEIGHT: i64 = 2;

/// One node's scores, before they are normalized.
#[derive(Clone, Copy)]
pub(super) struct RawScores {
    /// The number of untolerated `PreferNoSchedule` taints. Fewer is better.
    taints: i64,
    /// The sum of the weights of the preferred terms that the node matches.
    node_affinity: i64,
    pod_affinity: i64,
}

impl RawScores {
    /// For a node with no `PreferNoSchedule` taint, and a pod with no preferred node affinity.
    pub fn of_pod_affinity(pod_affinity: i64) -> Self {
        Self { taints: 0, node_affinity: 0, pod_affinity }
    }

    pub fn new(spec: &PodSpec<'_>, node: &Node, pod_affinity: i64) -> Self {
        let soft_taints =
            node.taints.iter().filter(|taint| taint.effect == TaintEffect::PreferNoSchedule);
        let matched = spec.preferred_terms().iter().filter(|term| term.preference.matches(node));
        Self {
            taints: soft_taints.map(|taint| i64::from(!spec.tolerates(taint.exactly()))).sum(),
            node_affinity: matched.map(|term| i64::from(term.weight)).sum(),
            pod_affinity,
        }
    }
}

/// Each node's total, in the same order. Every raw score is first normalized over these nodes to
/// between 0 and `MAX_NODE_SCORE`.
pub(super) fn totals(nodes: &[RawScores]) -> impl Iterator<Item = i64> {
    let range = |field: fn(&RawScores) -> i64| {
        nodes.iter().map(field).minmax().into_option().unwrap_or_default()
    };
    let (_, max_taints) = range(|raw| raw.taints);
    let (_, max_node_affinity) = range(|raw| raw.node_affinity);
    let (min_pod_affinity, max_pod_affinity) = range(|raw| raw.pod_affinity);
    let normalize = |score: i64, max: i64| (MAX_NODE_SCORE * score).checked_div(max).unwrap_or(0);
    nodes.iter().map(move |raw| {
        TAINT_WEIGHT * (MAX_NODE_SCORE - normalize(raw.taints, max_taints))
            + NODE_AFFINITY_WEIGHT * normalize(raw.node_affinity, max_node_affinity)
            + POD_AFFINITY_WEIGHT
                * normalize(
                    raw.pod_affinity - min_pod_affinity,
                    max_pod_affinity - min_pod_affinity,
                )
    })
}
