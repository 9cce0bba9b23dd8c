//! The nodes that reject a pod, grouped by reason, in more detail than the scheduler's event.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::formatting::count;
use crate::api::{NAME_FIELD, Node, PodAffinityTerm, PodSpec, Text};
use crate::scheduler::{Cluster, FilterFailure, InsufficientResource, NodeId};

const MAX_TERMS_SHOWN: usize = 3;

/// Nodes that reject a pod for the same reason.
#[derive(Clone, Serialize)]
pub struct RejectedNodes {
    pub reason: String,
    pub count: usize,
    pub nodes: Vec<RejectedNode>,
}

#[derive(Clone, Serialize)]
pub struct RejectedNode {
    pub name: String,
    /// What is particular to this node: its label, its free resources, the number of matching pods
    /// in its topology domain, or the pod that is in the way.
    pub detail: Option<String>,
}

/// The largest group first, each with up to `max_nodes` of its nodes.
pub(super) fn group_by_reason(
    cluster: &Cluster<'_>,
    spec: &PodSpec<'_>,
    failures: &[(NodeId, FilterFailure<'_>)],
    max_nodes: usize,
) -> Vec<RejectedNodes> {
    let mut groups = IndexMap::<_, (usize, Vec<_>)>::new();
    for (id, failure) in failures {
        let Some(node_info) = cluster.node_info(*id) else { continue };
        let (reason, detail) = describe(spec, &node_info.node, failure);
        let (count, nodes) = groups.entry(reason).or_default();
        *count += 1;
        nodes.extend(
            (nodes.len() < max_nodes)
                .then(|| RejectedNode { name: node_info.node.name.clone(), detail }),
        );
    }
    let groups =
        groups.into_iter().map(|(reason, (count, nodes))| RejectedNodes { reason, count, nodes });
    groups.sorted_by_key(|group| Reverse(group.count)).collect()
}

fn describe(
    spec: &PodSpec<'_>,
    node: &Node,
    failure: &FilterFailure<'_>,
) -> (String, Option<String>) {
    let pod_in_domain =
        |key: &str, pod_ref| Some(format!("{pod_ref} is in {}", describe_label(node, key)));
    match failure {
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
    let unmet = spec
        .required_terms()
        .iter()
        .filter_map(|term| term.unmet(node))
        .unique_by(ToString::to_string)
        .collect_vec();
    if unmet.is_empty() {
        return ("node affinity has only empty terms, which match no node".into(), None);
    }
    let wanted = unmet.iter().take(MAX_TERMS_SHOWN).join(", or ");
    let labels = unmet
        .first()
        .filter(|requirement| *requirement.key != *NAME_FIELD)
        .map(|requirement| describe_label(node, &requirement.key));
    (format!("node affinity wants {wanted}"), labels)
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
