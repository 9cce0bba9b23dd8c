//! Hints at common mistakes. To run on dedicated nodes a pod needs both a toleration, which does
//! not attract it to them, and node affinity, which does not get it past their taints.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::api::{Node, PodSpec, RequiredNodeAffinity, Taint, Text};
use crate::reports::formatting::{count, short_list};
use crate::scheduler::{Cluster, FilterResult};

pub fn for_pod(
    cluster: &Cluster<'_>,
    spec: &PodSpec<'_>,
    filtered: &FilterResult<'_>,
    is_daemon_set: bool,
) -> Vec<String> {
    if !spec.node_name.is_empty() {
        let known =
            if cluster.id_of(&spec.node_name).is_some() { "" } else { " There is no such node." };
        return vec![format!(
            "nodeName skips the scheduler. Only the kubelet of {} checks it, and fails it if it does not fit.{known}",
            spec.node_name
        )];
    }
    let feasible = filtered
        .ranked
        .iter()
        .filter_map(|(id, _)| Some(&*cluster.node_info(*id)?.node))
        .collect_vec();
    toleration_without_affinity(cluster, spec, &feasible)
        .filter(|_| !is_daemon_set)
        .into_iter()
        .chain(affinity_without_toleration(cluster, spec))
        .collect()
}

fn toleration_without_affinity(
    cluster: &Cluster<'_>,
    spec: &PodSpec<'_>,
    feasible: &[&Node],
) -> Option<String> {
    let is_tolerated_by_key = |taint: &&Taint| {
        spec.tolerations
            .iter()
            .any(|toleration| !toleration.key.is_empty() && toleration.tolerates(taint.exactly()))
    };
    let tolerated: BTreeSet<_> = cluster
        .nodes()
        .flat_map(|(_, node_info)| node_info.node.blocking_taints())
        .filter(is_tolerated_by_key)
        .collect();
    let is_preferred =
        |node: &Node| spec.preferred_terms().iter().any(|term| term.preference.matches(node));
    let (inside, outside): (Vec<&Node>, Vec<&Node>) = feasible
        .iter()
        .partition(|node| node.blocking_taints().any(|taint| tolerated.contains(taint)));
    (!tolerated.is_empty() && !outside.is_empty() && !inside.into_iter().any(is_preferred)).then(|| {
        format!(
            "It tolerates {} but has no affinity for those nodes, so it may land anywhere, such as on {}.",
            short_list(tolerated),
            short_list(outside.iter().map(|node| Text::from(&*node.name)))
        )
    })
}

/// Only if every node that the pod asks for has an untolerated taint. A selector as broad as
/// `kubernetes.io/os` matches some tainted nodes by chance.
fn affinity_without_toleration(cluster: &Cluster<'_>, spec: &PodSpec<'_>) -> Option<String> {
    let (required, preferred) = (RequiredNodeAffinity::of(spec), spec.preferred_terms());
    let is_selective = !spec.node_selector.is_empty() || !spec.required_terms().is_empty();
    let is_wanted = |node: &&Node| {
        required.matches(node)
            && if preferred.is_empty() {
                is_selective
            } else {
                preferred.iter().any(|term| term.preference.matches(node))
            }
    };
    let wanted =
        cluster.nodes().map(|(_, node_info)| &*node_info.node).filter(is_wanted).collect_vec();
    let untolerated =
        |node| Node::blocking_taints(node).filter(|taint| !spec.tolerates(taint.exactly()));
    let taints: BTreeSet<_> = wanted.iter().flat_map(|node| untolerated(node)).collect();
    let are_all_untolerated =
        !wanted.is_empty() && wanted.iter().all(|node| untolerated(node).next().is_some());
    are_all_untolerated.then(|| {
        format!(
            "Its affinity points at {}, but it has no toleration for {}.",
            count(wanted.len(), "tainted node"),
            short_list(taints)
        )
    })
}
