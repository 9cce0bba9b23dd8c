//! Weighs preferences against each other as the scheduler's default profile does.

use itertools::Itertools;

const FULL_MARKS: i64 = 100;
const TAINT_WEIGHT: i64 = 3;
const NODE_AFFINITY_WEIGHT: i64 = 2;
const POD_AFFINITY_WEIGHT: i64 = 2;

/// What one node offers, before it is compared with the others.
#[derive(Clone, Copy)]
pub(super) struct RawScores {
    /// Untolerated `PreferNoSchedule` taints.
    pub taints: i64,
    pub node_affinity: i64,
    pub pod_affinity: i64,
}

/// A score for each node, in the same order. Each part is scaled to the range that the nodes span.
pub(super) fn scores(raw: &[RawScores]) -> impl Iterator<Item = i64> {
    let range = |part: fn(&RawScores) -> i64| {
        raw.iter().map(part).minmax().into_option().unwrap_or_default()
    };
    let ((_, most_taints), (_, most_liked)) =
        (range(|own| own.taints), range(|own| own.node_affinity));
    let (worst_company, best_company) = range(|own| own.pod_affinity);
    let share = |part: i64, whole: i64| (FULL_MARKS * part).checked_div(whole).unwrap_or(0);
    raw.iter().map(move |own| {
        TAINT_WEIGHT * (FULL_MARKS - share(own.taints, most_taints))
            + NODE_AFFINITY_WEIGHT * share(own.node_affinity, most_liked)
            + POD_AFFINITY_WEIGHT
                * share(own.pod_affinity - worst_company, best_company - worst_company)
    })
}
