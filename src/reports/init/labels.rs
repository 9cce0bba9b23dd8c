//! Finds the labels that set some nodes apart, and will do so for the nodes that replace them.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::api::{HOSTNAME_LABEL, Node, Taint};

const MAX_MARKS: usize = 3;

/// What clouds put on a node from the start to say what it is.
const KIND_LABELS: [&str; 8] = [
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "cloud.google.com/gke-spot",
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "karpenter.k8s.aws/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "kubernetes.azure.com/accelerator",
    "karpenter.sh/capacity-type",
];
const GROUP_LABELS: [&str; 4] = [
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
];
/// Labels under these describe the machine, and change with its size, zone or image.
const PLATFORM_DOMAINS: [&str; 7] =
    ["kubernetes.io", "k8s.io", "k8s.aws", "amazonaws.com", "google.com", "gke.io", "azure.com"];
/// These are set after boot, so a pod that requires one cannot start a scale-up from zero.
const LATE_DOMAINS: [&str; 3] = ["nvidia.com", "amd.com", "feature.node.kubernetes.io"];

/// A label that all of a pool's nodes have.
pub struct LabelCandidate {
    pub key: String,
    /// `None` for any value.
    pub values: Option<BTreeSet<String>>,
}

/// Why a label might mark a pool. Ordered from the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    LikeItsTaint,
    Kind,
    Group,
    Chosen,
    Late,
    Platform,
}

impl LabelCandidate {
    pub fn only_value(&self) -> Option<&str> {
        self.values.as_ref()?.iter().exactly_one().ok().map(String::as_str)
    }

    /// Whether the next node to join could be on the wrong side of it.
    pub fn is_accidental(&self, taints: &[Taint]) -> bool {
        rank(self, taints) >= Rank::Late
    }

    fn holds(&self, node: &Node) -> bool {
        node.labels
            .get(&*self.key)
            .is_some_and(|own| self.values.as_ref().is_none_or(|values| values.contains(&**own)))
    }
}

/// One label if it can, or else a few, or else the hostnames. Empty if not even those do.
pub fn setting_apart(members: &[&Node], others: &[&Node], taints: &[Taint]) -> Vec<LabelCandidate> {
    let keys = members.first().into_iter().flat_map(|node| node.labels.keys());
    let shared = |key: &str| {
        let values = members
            .iter()
            .map(|node| Some(node.labels.get(key)?.to_string()))
            .collect::<Option<_>>()?;
        Some(LabelCandidate { key: key.to_owned(), values: Some(values) })
    };
    let mut candidates =
        keys.filter(|key| ***key != *HOSTNAME_LABEL).filter_map(|key| shared(key)).collect_vec();
    candidates.sort_by_cached_key(|label| {
        (rank(label, taints), label.values.as_ref().map(BTreeSet::len))
    });

    let (mut chosen, mut left) = (Vec::new(), others.to_vec());
    while chosen.len() < MAX_MARKS {
        let survivors =
            |label: &LabelCandidate| left.iter().filter(|node| label.holds(node)).count();
        let alone = candidates.iter().position(|label| !left.iter().any(|node| label.holds(node)));
        let Some(best) = alone.or_else(|| candidates.iter().map(survivors).position_min()) else {
            break;
        };
        let label = candidates.remove(best);
        left.retain(|node| label.holds(node));
        chosen.push(widened(label, others));
        if left.is_empty() {
            return chosen;
        }
    }
    Vec::from_iter(shared(HOSTNAME_LABEL))
}

/// Where only the pool has a label, in several values, a further value is the pool's too.
fn widened(label: LabelCandidate, others: &[&Node]) -> LabelCandidate {
    let is_its_own =
        !others.is_empty() && !others.iter().any(|node| node.labels.contains_key(&*label.key));
    if is_its_own && label.only_value().is_none() {
        LabelCandidate { values: None, ..label }
    } else {
        label
    }
}

fn rank(label: &LabelCandidate, taints: &[Taint]) -> Rank {
    let (domain, name) = label.key.split_once('/').unwrap_or(("", &label.key));
    let is_under = |domains: &[&str]| domains.iter().any(|known| domain.ends_with(known));
    let is_like = |taint: &Taint| {
        let says = |word: &str| {
            taint.key.rsplit('/').next() == Some(word) || taint.value == word && word != "true"
        };
        taint.key == label.key
            || says(name)
            || label.only_value().is_some_and(|value| !value.is_empty() && says(value))
    };
    match &*label.key {
        _ if is_under(&LATE_DOMAINS) => Rank::Late,
        key if KIND_LABELS.contains(&key) => Rank::Kind,
        key if GROUP_LABELS.contains(&key) => Rank::Group,
        _ if taints.iter().any(is_like) => Rank::LikeItsTaint,
        _ if is_under(&PLATFORM_DOMAINS) && domain != "node-role.kubernetes.io" => Rank::Platform,
        _ => Rank::Chosen,
    }
}
