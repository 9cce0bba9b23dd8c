//! Chooses a pool's selector: labels that match its nodes and no others, and are likely to be on
//! the nodes that replace them.
//!
//! The candidates are the labels that all the pool's nodes have, sorted by [`Rank`]. The first that
//! excludes every other node is enough. Failing that, the one that excludes the most is taken, and
//! the search repeats on the nodes that still match. For a pool with `zone=x, disk=ssd`, beside a
//! node with only `zone=x` and one with only `disk=ssd`, that takes both labels. If three labels do
//! not suffice, the selector lists hostnames.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::api::{HOSTNAME_LABEL, Node, Taint};

const MAX_LABELS: usize = 3;

/// Labels that clouds set when they create a node, to describe its hardware or capacity type.
const NODE_TYPE_LABELS: [&str; 8] = [
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "cloud.google.com/gke-spot",
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "karpenter.k8s.aws/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "kubernetes.azure.com/accelerator",
    "karpenter.sh/capacity-type",
];
const NODE_GROUP_LABELS: [&str; 4] = [
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
];
/// Labels under these describe the machine, and change with its size, zone or image.
const PLATFORM_DOMAINS: [&str; 7] =
    ["kubernetes.io", "k8s.io", "k8s.aws", "amazonaws.com", "google.com", "gke.io", "azure.com"];
/// These are set after boot, so a pod that requires one cannot start a scale-up from zero.
const SET_AFTER_BOOT_DOMAINS: [&str; 3] = ["nvidia.com", "amd.com", "feature.node.kubernetes.io"];

/// A label that all of a pool's nodes have.
pub struct LabelCandidate {
    pub key: String,
    /// `None` for any value.
    pub values: Option<BTreeSet<String>>,
}

/// How well a label is likely to identify a pool. Ordered from the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// As `gpu=true` resembles the taint `nvidia.com/gpu`.
    ResemblesTaint,
    NodeType,
    NodeGroup,
    /// A node role, or a label outside the known domains, which an administrator probably chose.
    Custom,
    SetAfterBoot,
    Platform,
}

impl LabelCandidate {
    pub fn only_value(&self) -> Option<&str> {
        self.values.as_ref()?.iter().exactly_one().ok().map(String::as_str)
    }

    /// Whether a new node of the pool might lack the label, or one outside the pool might have it.
    pub fn is_unreliable(&self, taints: &[Taint]) -> bool {
        rank(self, taints) >= Rank::SetAfterBoot
    }

    fn matches(&self, node: &Node) -> bool {
        node.labels.get(&*self.key).is_some_and(|value| {
            self.values.as_ref().is_none_or(|values| values.contains(&**value))
        })
    }
}

/// Labels that together match `members` and none of `others`. Empty if the search finds none and a
/// member has no hostname label.
pub fn choose(members: &[&Node], others: &[&Node], taints: &[Taint]) -> Vec<LabelCandidate> {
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

    let (mut chosen, mut still_matched) = (Vec::new(), others.to_vec());
    while chosen.len() < MAX_LABELS {
        let others_matched = |label: &LabelCandidate| {
            still_matched.iter().filter(|node| label.matches(node)).count()
        };
        let sufficient = candidates
            .iter()
            .position(|label| !still_matched.iter().any(|node| label.matches(node)));
        let Some(best) =
            sufficient.or_else(|| candidates.iter().map(others_matched).position_min())
        else {
            break;
        };
        let label = candidates.remove(best);
        still_matched.retain(|node| label.matches(node));
        chosen.push(widened(label, others));
        if still_matched.is_empty() {
            return chosen;
        }
    }
    Vec::from_iter(shared(HOSTNAME_LABEL))
}

/// If only the pool's nodes have the key, and with several values, selects it with `Exists`. A node
/// with a new value, such as another GPU model, then joins the pool.
fn widened(label: LabelCandidate, others: &[&Node]) -> LabelCandidate {
    let is_only_in_pool =
        !others.is_empty() && !others.iter().any(|node| node.labels.contains_key(&*label.key));
    if is_only_in_pool && label.only_value().is_none() {
        LabelCandidate { values: None, ..label }
    } else {
        label
    }
}

fn rank(label: &LabelCandidate, taints: &[Taint]) -> Rank {
    let (domain, name) = label.key.split_once('/').unwrap_or(("", &label.key));
    let is_under = |domains: &[&str]| domains.iter().any(|known| domain.ends_with(known));
    let resembles = |taint: &Taint| {
        let mentions = |word: &str| {
            taint.key.rsplit('/').next() == Some(word) || taint.value == word && word != "true"
        };
        taint.key == label.key
            || mentions(name)
            || label.only_value().is_some_and(|value| !value.is_empty() && mentions(value))
    };
    match &*label.key {
        _ if is_under(&SET_AFTER_BOOT_DOMAINS) => Rank::SetAfterBoot,
        key if NODE_TYPE_LABELS.contains(&key) => Rank::NodeType,
        key if NODE_GROUP_LABELS.contains(&key) => Rank::NodeGroup,
        _ if taints.iter().any(resembles) => Rank::ResemblesTaint,
        _ if is_under(&PLATFORM_DOMAINS) && domain != "node-role.kubernetes.io" => Rank::Platform,
        _ => Rank::Custom,
    }
}
