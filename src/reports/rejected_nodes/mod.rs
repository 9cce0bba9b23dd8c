//! The nodes that reject a pod, grouped by reason, in more detail than the scheduler's event.

mod volumes;

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use crate::api::{NAME_FIELD, Node, NodeSelectorTerm, PodAffinityTerm, PodSpec, Text};
use crate::reports::formatting::count;
use crate::scheduler::{Cluster, FilterFailure, InsufficientResource, NodeId};

const MAX_TERMS_SHOWN: usize = 3;

/// Nodes that reject a pod for the same reason.
#[derive(Clone, Serialize)]
pub struct RejectedNodes {
    pub reason: String,
    pub count: usize,
    pub nodes: Vec<RejectedNode>,
    /// Whether the pod may use these nodes, so that their reason is why it is Pending.
    #[serde(skip)]
    pub is_deciding: bool,
    #[serde(skip)]
    pub filter: Filter,
}

/// Which of the scheduler's filters gives a reason.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Filter {
    Taints,
    Selectors,
    Other,
}

/// How close a node comes to taking the pod. Ordered from the closest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Distance {
    /// The pod is meant for it, and it fails in this many ways.
    Meant(usize),
    /// It has a taint or a label that is not for this pod, and fails in this many ways.
    Other(usize),
    /// It has none of a resource that the pod asks for, and fails in this many ways.
    Unequipped(usize),
}

impl Distance {
    /// A node that has the pod's resources and passes its selectors and tolerations is meant for it.
    pub fn of(failures: &[FilterFailure<'_>]) -> Self {
        let is_for_others = |failure: &FilterFailure<'_>| {
            matches!(
                failure,
                FilterFailure::NotNamed
                    | FilterFailure::UntoleratedTaint(_)
                    | FilterFailure::NodeAffinity
            )
        };
        let is_unequipped = |failure: &FilterFailure<'_>| matches!(failure, FilterFailure::InsufficientResources(shortages) if shortages.iter().any(|shortage| shortage.is_absent));
        if failures.iter().any(is_unequipped) {
            Self::Unequipped(failures.len())
        } else if failures.iter().any(is_for_others) {
            Self::Other(failures.len())
        } else {
            Self::Meant(failures.len())
        }
    }
}

#[derive(Clone, Serialize)]
pub struct RejectedNode {
    pub name: String,
    /// What is particular to this node: its label, its free resources, the number of matching pods
    /// in its topology domain, or the pod that is in the way.
    pub detail: Option<String>,
}

/// The closest group first, and then the largest, each with up to `max_nodes` of its nodes. `judged` gives
/// the spec that a node rejects, and how close the node comes.
pub(super) fn group_by_reason<'s>(
    cluster: &Cluster<'_>,
    failures: &[(NodeId, FilterFailure<'_>)],
    max_nodes: usize,
    judged: impl Fn(NodeId, &FilterFailure<'_>) -> (&'s PodSpec<'s>, Distance),
) -> Vec<RejectedNodes> {
    let mut groups = IndexMap::new();
    for (id, failure) in failures {
        let Some(node_info) = cluster.node_info(*id) else { continue };
        let (spec, distance) = judged(*id, failure);
        let (reason, detail) = describe(spec, &node_info.node, failure);
        let filter = match failure {
            FilterFailure::UntoleratedTaint(_) => Filter::Taints,
            FilterFailure::NodeAffinity => Filter::Selectors,
            _ => Filter::Other,
        };
        let (closest, count, nodes) =
            groups.entry((reason, filter)).or_insert((distance, 0, Vec::new()));
        (*closest, *count) = (distance.min(*closest), *count + 1);
        nodes.extend(
            (nodes.len() < max_nodes)
                .then(|| RejectedNode { name: node_info.node.name.clone(), detail }),
        );
    }
    let sorted =
        groups.into_iter().sorted_by_key(|(_, (closest, count, _))| (*closest, Reverse(*count)));
    let group = |((reason, filter), (closest, count, nodes))| RejectedNodes {
        reason,
        filter,
        count,
        nodes,
        is_deciding: matches!(closest, Distance::Meant(_) | Distance::Unequipped(1)),
    };
    sorted.map(group).collect()
}

fn describe(
    spec: &PodSpec<'_>,
    node: &Node,
    failure: &FilterFailure<'_>,
) -> (String, Option<String>) {
    let pod_in_domain =
        |key: &str, pod_ref| Some(format!("{pod_ref} is in {}", describe_label(node, key)));
    match failure {
        FilterFailure::UnusableClaim(name, problem) => {
            (volumes::unusable(name.as_deref(), *problem), None)
        }
        FilterFailure::VolumeBinding { unreachable, unbindable } => {
            let reasons = unreachable
                .iter()
                .chain(unbindable)
                .map(|claim| volumes::out_of_reach(claim, node));
            let (reasons, details): (Vec<_>, Vec<_>) = reasons.unzip();
            (reasons.join("; "), details.into_iter().flatten().next())
        }
        FilterFailure::ClaimInUse(name, user) => (
            format!("volume claim {} is ReadWriteOncePod, and {user} uses it", Text::from(*name)),
            None,
        ),
        FilterFailure::VolumeZone(claim, key) => {
            (volumes::in_other_zone(claim, key), Some(describe_label(node, key)))
        }
        FilterFailure::NotNamed => ("not among the nodes that it names".into(), None),
        FilterFailure::Cordoned => ("cordoned".into(), None),
        FilterFailure::UntoleratedTaint(_) => {
            (format!("untolerated taint {}", spec.untolerated(node).format(" and ")), None)
        }
        FilterFailure::NodeAffinity => describe_node_affinity(spec, node),
        FilterFailure::HostPortTaken(port, holder) => {
            (format!("host port {port} is taken"), Some(format!("by {holder}")))
        }
        FilterFailure::InsufficientResources(shortages) => {
            let describe_shortage =
                |shortage: &InsufficientResource<'_>| match shortage.is_pod_count() {
                    true => "no room for another pod".to_owned(),
                    false => {
                        format!(
                            "not enough {} (it asks for {})",
                            Text::from(shortage.resource),
                            shortage.requested
                        )
                    }
                };
            let free = shortages
                .iter()
                .filter(|shortage| !shortage.is_pod_count())
                .map(|shortage| shortage.free)
                .join(" and ");
            (
                shortages.iter().map(describe_shortage).join(", "),
                (!free.is_empty()).then(|| free + " free"),
            )
        }
        FilterFailure::MissingTopologyLabel(constraint) => {
            (format!("no label {}, by which it spreads", constraint.topology_key), None)
        }
        FilterFailure::MaxSkew { constraint, matching_pods, global_minimum, eligible_domains } => {
            let emptiest = match constraint.min_domains.filter(|wanted| wanted > eligible_domains) {
                Some(wanted) => format!(
                    "with {} and minDomains {wanted}, the emptiest counts as 0",
                    count(*eligible_domains, "domain")
                ),
                None => format!("the emptiest domain has {global_minimum}"),
            };
            let reason = format!(
                "spread by {} would pass maxSkew {}: {emptiest}",
                constraint.topology_key, constraint.max_skew
            );
            (
                reason,
                Some(format!(
                    "{} has {matching_pods}",
                    describe_label(node, &constraint.topology_key)
                )),
            )
        }
        FilterFailure::PodAffinity(term) => (
            format!("pod affinity: it needs a pod with {}", describe_term(term)),
            Some(describe_label(node, &term.topology_key)),
        ),
        FilterFailure::PodAntiAffinity(term, pod_ref) => (
            format!("pod anti-affinity: it avoids pods with {}", describe_term(term)),
            pod_in_domain(&term.topology_key, pod_ref),
        ),
        FilterFailure::ExistingPodAntiAffinity(key, pod_ref) => {
            ("another pod's anti-affinity keeps it away".into(), pod_in_domain(key, pod_ref))
        }
    }
}

fn describe_node_affinity(spec: &PodSpec<'_>, node: &Node) -> (String, Option<String>) {
    if let Some((key, value)) = spec.unmet_selectors(node).next() {
        return (format!("nodeSelector wants {key}={value}"), Some(describe_label(node, key)));
    }
    let (wanted, label) = describe_unmet_terms(spec.required_terms(), node);
    (format!("node affinity {wanted}"), label)
}

/// What the terms want that the node lacks, and the label that it has instead.
fn describe_unmet_terms(terms: &[NodeSelectorTerm<'_>], node: &Node) -> (String, Option<String>) {
    let unmet = terms
        .iter()
        .filter_map(|term| term.unmet(node))
        .unique_by(ToString::to_string)
        .collect_vec();
    if unmet.is_empty() {
        return ("has only empty terms, which match no node".into(), None);
    }
    let wanted = unmet.iter().take(MAX_TERMS_SHOWN).join(", or ");
    let labels = unmet
        .first()
        .filter(|requirement| *requirement.key != *NAME_FIELD)
        .map(|requirement| describe_label(node, &requirement.key));
    (format!("wants {wanted}"), labels)
}

fn describe_label(node: &Node, key: &str) -> String {
    match node.labels.get_key_value(key) {
        Some((key, value)) => format!("{key}={value}"),
        None => format!("no label {}", Text::from(key)),
    }
}

fn describe_term(term: &PodAffinityTerm<'_>) -> String {
    let labels =
        term.label_selector.as_ref().map_or("no labelSelector".into(), ToString::to_string);
    format!("{labels} in the same {}", term.topology_key)
}
