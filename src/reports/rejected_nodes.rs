//! The nodes that refuse a pod, grouped by reason, with what the scheduler leaves out.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::phrasing::count;
use crate::api::{NAME_FIELD, Node, PodSpec, PodTerm, Text};
use crate::scheduler::{Cluster, HostId, Misfit, Shortage};

const MAX_TERMS_SHOWN: usize = 3;

/// Nodes that refuse for one reason.
#[derive(Clone, Serialize)]
pub struct Refusal {
    pub reason: String,
    pub count: usize,
    pub nodes: Vec<Refuser>,
}

#[derive(Clone, Serialize)]
pub struct Refuser {
    pub name: String,
    /// What is particular to this node: its label, its room, its domain's count, or a pod on it.
    pub detail: Option<String>,
}

/// The largest group first, each with up to `most` of its nodes.
pub(super) fn sample(
    cluster: &Cluster<'_>,
    spec: &PodSpec<'_>,
    refused: &[(HostId, Misfit<'_>)],
    most: usize,
) -> Vec<Refusal> {
    let mut groups = IndexMap::<_, (usize, Vec<_>)>::new();
    for (id, misfit) in refused {
        let Some(host) = cluster.host(*id) else { continue };
        let (reason, detail) = describe(spec, &host.node, misfit);
        let (count, nodes) = groups.entry(reason).or_default();
        *count += 1;
        nodes
            .extend((nodes.len() < most).then(|| Refuser { name: host.node.name.clone(), detail }));
    }
    let groups =
        groups.into_iter().map(|(reason, (count, nodes))| Refusal { reason, count, nodes });
    groups.sorted_by_key(|group| Reverse(group.count)).collect()
}

fn describe(spec: &PodSpec<'_>, node: &Node, misfit: &Misfit<'_>) -> (String, Option<String>) {
    let beside = |key: &str, occupant| Some(format!("{occupant} is in {}", label(node, key)));
    match misfit {
        Misfit::NotNamed => ("not among the nodes that it names".into(), None),
        Misfit::Cordoned => ("cordoned".into(), None),
        Misfit::Taint(_) => {
            (format!("untolerated taint {}", spec.untolerated(node).format(" and ")), None)
        }
        Misfit::Selectors => selectors(spec, node),
        Misfit::Port(port, holder) => {
            (format!("host port {port} is taken"), Some(format!("by {holder}")))
        }
        Misfit::Resources(shortages) => {
            let want = |one: &Shortage<'_>| match one.is_of_pods() {
                true => "no room for another pod".to_owned(),
                false => {
                    format!("not enough {} (it asks for {})", Text::from(one.resource), one.wanted)
                }
            };
            let free =
                shortages.iter().filter(|one| !one.is_of_pods()).map(|one| one.free).join(" and ");
            (shortages.iter().map(want).join(", "), (!free.is_empty()).then(|| free + " free"))
        }
        Misfit::NoDomain(constraint) => {
            (format!("no label {}, by which it spreads", constraint.topology_key), None)
        }
        Misfit::Skew { constraint, here, least, domains } => {
            let emptiest = match constraint.min_domains.filter(|wanted| wanted > domains) {
                Some(wanted) => format!(
                    "with {} and minDomains {wanted}, the emptiest counts as 0",
                    count(*domains, "domain")
                ),
                None => format!("the emptiest domain has {least}"),
            };
            let reason = format!(
                "spread by {} would pass maxSkew {}: {emptiest}",
                constraint.topology_key, constraint.max_skew
            );
            (reason, Some(format!("{} has {here}", label(node, &constraint.topology_key))))
        }
        Misfit::Affinity(term) => (
            format!("pod affinity: it needs a pod with {}", peers(term)),
            Some(label(node, &term.topology_key)),
        ),
        Misfit::AntiAffinity(term, occupant) => (
            format!("pod anti-affinity: it avoids pods with {}", peers(term)),
            beside(&term.topology_key, occupant),
        ),
        Misfit::Repelled(key, occupant) => {
            ("another pod's anti-affinity keeps it away".into(), beside(key, occupant))
        }
    }
}

fn selectors(spec: &PodSpec<'_>, node: &Node) -> (String, Option<String>) {
    if let Some((key, value)) = spec.unmet_selectors(node).next() {
        return (format!("nodeSelector wants {key}={value}"), Some(label(node, key)));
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
    let labels =
        unmet.first().filter(|one| *one.key != *NAME_FIELD).map(|one| label(node, &one.key));
    (format!("node affinity wants {wanted}"), labels)
}

fn label(node: &Node, key: &str) -> String {
    match node.labels.get_key_value(key) {
        Some((key, value)) => format!("{key}={value}"),
        None => format!("no label {}", Text::from(key)),
    }
}

fn peers(term: &PodTerm<'_>) -> String {
    let labels =
        term.label_selector.as_ref().map_or("no labelSelector".into(), ToString::to_string);
    format!("{labels} in the same {}", term.topology_key)
}
