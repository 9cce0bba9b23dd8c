//! Chooses a pool's selector: labels that match its nodes and no others, and are likely to be on
//! the nodes that replace them.
//!
//! The candidates are the labels that all the pool's nodes have, sorted by [`Rank`]. The first that
//! excludes every other node is enough. Failing that, the one that excludes the most is taken, and
//! the search repeats on the nodes that still match. For a pool with `zone=x, disk=ssd`, beside a
//! node with only `zone=x` and one with only `disk=ssd`, that takes both labels. The search gives up after three.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::nodes::DraftNode;
use super::taint_purpose::{is_about_spot, is_only_about_hardware};
use crate::api::{HOSTNAME_LABEL, NODE_POOL_LABEL, Operator, Requirement, Taint, Text};
use crate::reports::node_traits::{NODE_GROUP_LABELS, SPOT_LABELS};

const MAX_LABELS: usize = 3;

/// Labels that clouds set when they create a node, to describe its accelerators.
const ACCELERATOR_LABELS: [&str; 6] = [
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "karpenter.k8s.aws/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "kubernetes.azure.com/accelerator",
];
/// Labels under these describe the machine, and change with its size, zone or image.
const PLATFORM_DOMAINS: [&str; 8] = [
    "kubernetes.io",
    "karpenter.sh",
    "k8s.io",
    "k8s.aws",
    "amazonaws.com",
    "google.com",
    "gke.io",
    "azure.com",
];
/// These are set after boot, so a pod that requires one cannot start a scale-up from zero.
const SET_AFTER_BOOT_DOMAINS: [&str; 3] = ["nvidia.com", "amd.com", "feature.node.kubernetes.io"];

/// How well a label is likely to identify a pool. Ordered from the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// As `gpu=true` resembles the taint `nvidia.com/gpu`.
    ResemblesTaint,
    /// Karpenter can always provision for it.
    NodePool,
    /// It describes what the taint is about: accelerators, or spot capacity.
    NodeType,
    NodeGroup,
    /// A node role, or a label outside the known domains, which an administrator probably chose.
    Custom,
    SetAfterBoot,
    Platform,
}

/// Whether a new node of the pool might lack the label, or one outside the pool might have it.
pub fn is_unreliable(label: &Requirement<'_>, taints: &[Taint]) -> bool {
    rank(label, taints) >= Rank::SetAfterBoot
}

/// Labels that together match `members` and none of `others`. `None` if the search finds none.
pub fn choose(
    members: &[&DraftNode<'_>],
    others: &[&DraftNode<'_>],
    taints: &[Taint],
) -> Option<Vec<Requirement<'static>>> {
    let keys = members.first()?.node.labels.keys().filter(|key| ***key != *HOSTNAME_LABEL);
    let mut candidates = keys.filter_map(|key| shared(members, key)).collect_vec();
    // Only a NodePool itself says which other labels Karpenter knows before a node exists.
    let is_karpenters = candidates.iter().any(|label| *label.key == *NODE_POOL_LABEL);
    let knows_node_pools = members.iter().all(|member| member.node_pool.is_some());
    candidates.sort_by_cached_key(|label| {
        let may_stop_karpenter = is_karpenters
            && *label.key != *NODE_POOL_LABEL
            && (!knows_node_pools || label.key.starts_with("node-role."));
        (may_stop_karpenter, rank(label, taints), label.values.len())
    });

    let (mut chosen, mut still_matched) = (Vec::new(), others.to_vec());
    while chosen.len() < MAX_LABELS {
        let others_matched = |label: &Requirement<'_>| {
            still_matched.iter().filter(|node| node.may_meet(label)).count()
        };
        let sufficient = candidates
            .iter()
            .position(|label| !still_matched.iter().any(|node| node.may_meet(label)));
        let label = candidates
            .remove(sufficient.or_else(|| candidates.iter().map(others_matched).position_min())?);
        still_matched.retain(|node| node.may_meet(&label));
        chosen.push(widened(label, others));
        if still_matched.is_empty() {
            return Some(chosen);
        }
    }
    None
}

/// The label with each member's value. `None` if one lacks it.
pub fn shared(members: &[&DraftNode<'_>], key: &str) -> Option<Requirement<'static>> {
    let values: BTreeSet<Text<'static>> =
        members.iter().map(|member| member.node.labels.get(key).cloned()).collect::<Option<_>>()?;
    Some(Requirement::one_of(key.to_owned(), values))
}

/// If only the pool's nodes have the key, and with several values, selects it with `Exists`. A node with a
/// new value then joins the pool, which a new node group must not.
fn widened(label: Requirement<'static>, others: &[&DraftNode<'_>]) -> Requirement<'static> {
    let any_value =
        Requirement { operator: Operator::Exists, values: Default::default(), ..label.clone() };
    let is_only_in_pool =
        !others.is_empty() && !others.iter().any(|node| node.may_meet(&any_value));
    if is_only_in_pool && label.values.len() > 1 && !NODE_GROUP_LABELS.contains(&&*label.key) {
        any_value
    } else {
        label
    }
}

fn rank(label: &Requirement<'_>, taints: &[Taint]) -> Rank {
    let (domain, name) = label.key.split_once('/').unwrap_or(("", &label.key));
    let is_under = |domains: &[&str]| domains.iter().any(|known| domain.ends_with(known));
    let resembles = |taint: &Taint| {
        let mentions = |word: &str| {
            taint.key.rsplit('/').next() == Some(word) || taint.value == word && word != "true"
        };
        let only_value = label.values.iter().exactly_one().ok();
        taint.key == *label.key
            || mentions(name)
            || only_value.is_some_and(|value| !value.is_empty() && mentions(value))
    };
    let is_spot = SPOT_LABELS.iter().any(|(key, value)| {
        *label.key == **key && label.values.iter().map(|value| &**value).eq([*value])
    });
    match &*label.key {
        _ if is_under(&SET_AFTER_BOOT_DOMAINS) => Rank::SetAfterBoot,
        NODE_POOL_LABEL => Rank::NodePool,
        key if ACCELERATOR_LABELS.contains(&key) && taints.iter().all(is_only_about_hardware) => {
            Rank::NodeType
        }
        _ if is_spot && taints.iter().all(is_about_spot) => Rank::NodeType,
        key if NODE_GROUP_LABELS.contains(&key) => Rank::NodeGroup,
        _ if taints.iter().any(resembles) => Rank::ResemblesTaint,
        _ if is_under(&PLATFORM_DOMAINS) && domain != "node-role.kubernetes.io" => Rank::Platform,
        _ => Rank::Custom,
    }
}
