//! Points out half a reservation: a toleration attracts nothing, and affinity opens no door.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::api::{Node, RequiredNodeAffinity, Taint, Text};
use crate::reports::formatting::{count, short_list};
use crate::scheduler::{Cluster, FilterResult, PendingPod};

pub fn about(
    cluster: &Cluster<'_>,
    pending_pod: &PendingPod<'_>,
    filter_nodes: &FilterResult<'_>,
) -> Vec<String> {
    let spec = &pending_pod.spec;
    if !spec.node_name.is_empty() {
        let known =
            if cluster.id_of(&spec.node_name).is_some() { "" } else { " There is no such node." };
        return vec![format!(
            "nodeName skips the scheduler. Only the kubelet of {} checks it, and fails it if it does not fit.{known}",
            spec.node_name
        )];
    }
    let fitting = filter_nodes
        .ranked
        .iter()
        .filter_map(|(id, _)| Some(&*cluster.host(*id)?.node))
        .collect_vec();
    toleration_alone(cluster, pending_pod, &fitting)
        .into_iter()
        .chain(affinity_alone(cluster, pending_pod))
        .collect()
}

fn toleration_alone(
    cluster: &Cluster<'_>,
    PendingPod { spec, .. }: &PendingPod<'_>,
    fitting: &[&Node],
) -> Option<String> {
    let is_named = |taint: &&Taint| {
        spec.tolerations.iter().any(|one| !one.key.is_empty() && one.tolerates(taint.exactly()))
    };
    let tolerated: BTreeSet<_> = cluster
        .hosts()
        .flat_map(|(_, host)| host.node.blocking_taints())
        .filter(is_named)
        .collect();
    let is_drawn =
        |node: &Node| spec.preferred_terms().iter().any(|term| term.preference.matches(node));
    let (inside, outside): (Vec<&Node>, Vec<&Node>) =
        fitting.iter().partition(|node| node.blocking_taints().any(|own| tolerated.contains(own)));
    (!tolerated.is_empty() && !outside.is_empty() && !inside.into_iter().any(is_drawn)).then(|| {
        format!(
            "It tolerates {} but has no affinity for those nodes, so it may land anywhere, such as on {}.",
            short_list(tolerated),
            short_list(outside.iter().map(|node| Text::from(&*node.name)))
        )
    })
}

/// A selector as broad as `kubernetes.io/os` is no wish for the tainted nodes that it happens to match.
fn affinity_alone(
    cluster: &Cluster<'_>,
    PendingPod { spec, .. }: &PendingPod<'_>,
) -> Option<String> {
    let (filter, wishes) = (RequiredNodeAffinity::of(spec), spec.preferred_terms());
    let is_selective = !spec.node_selector.is_empty() || !spec.required_terms().is_empty();
    let is_wanted = |node: &&Node| {
        filter.matches(node)
            && if wishes.is_empty() {
                is_selective
            } else {
                wishes.iter().any(|term| term.preference.matches(node))
            }
    };
    let wanted = cluster.hosts().map(|(_, host)| &*host.node).filter(is_wanted).collect_vec();
    let lacking =
        |node| Node::blocking_taints(node).filter(|taint| !spec.tolerates(taint.exactly()));
    let taints: BTreeSet<_> = wanted.iter().flat_map(|node| lacking(node)).collect();
    let is_shut = !wanted.is_empty() && wanted.iter().all(|node| lacking(node).next().is_some());
    is_shut.then(|| {
        format!(
            "Its affinity points at {}, but it has no toleration for {}.",
            count(wanted.len(), "tainted node"),
            short_list(taints)
        )
    })
}
