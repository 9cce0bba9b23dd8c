//! Routes each accelerator to the pools that exist for it.
//!
//! Those are the pools that have it and whose taints speak only of hardware, such as `sku=gpu`. One of them
//! is open to every pod that asks for the accelerator, and so is one that nothing uses today. The others take
//! the namespaces that use them, and so does a team's own pool that has the accelerator. They come first, so
//! that those pods stay where they are, unless all of those select the pool by themselves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::draft::{DraftPolicy, DraftPool};
use super::nodes::{DraftNode, DraftNodes, NodeSet};
use super::roles::Role;
use super::workloads::{Sample, Workload};
use crate::api::{ObjectName, Text};
use crate::reports::formatting::{count, short_list};
use crate::reports::node_traits::accelerator_model;
use crate::snapshot::ClusterSnapshot;

/// Each vendor's resource prefix, with a DRA device class of that vendor.
const DEVICE_CLASSES: [(&str, &str); 3] = [
    ("nvidia.com/", "gpu.nvidia.com"),
    ("nvidia.com/", "mig.nvidia.com"),
    ("amd.com/", "gpu.amd.com"),
];
/// Models and machine families that cost too much to be where any pod goes.
const COSTLY_MODELS: [&str; 10] =
    ["a100", "h100", "h200", "b200", "b300", "mi300", "p4d", "p5", "p6", "trn"];

/// Where a pool stands in the policy. Ordered from the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// It holds the pods of its namespaces against every later pool.
    Dedicated,
    Team,
    Limited,
    Default,
    Other,
}

pub fn add(
    draft: &mut DraftPolicy,
    snapshot: &ClusterSnapshot,
    nodes: &DraftNodes<'_>,
    workloads: &[Workload<'_>],
) {
    let mut precedence = BTreeMap::new();
    for family in
        nodes.all.iter().flat_map(|node| &node.accelerators).copied().collect::<BTreeSet<_>>()
    {
        let equipped = nodes.filter(|node| node.accelerators.contains(family));
        let device_classes = claimed_classes(snapshot, family);
        let claims_one = |workload: &Workload<'_>, sample: &Sample<'_>| {
            sample.pod.spec.resource_claims.iter().any(|claim| {
                let within = |name: &Text<'_>| ObjectName::within(&workload.name.namespace, name);
                let of_claim = claim
                    .resource_claim_name
                    .as_ref()
                    .and_then(|name| snapshot.store.claims.get(&within(name)));
                let of_template = || {
                    snapshot
                        .store
                        .claim_templates
                        .get(&within(claim.resource_claim_template_name.as_ref()?))
                };
                of_claim.or_else(of_template).is_some_and(|classes| {
                    classes.iter().any(|class| device_classes.contains(class))
                })
            })
        };
        let samples = workloads
            .iter()
            .flat_map(|workload| workload.samples.iter().map(move |sample| (workload, sample)));
        let asking = samples
            .filter(|(workload, sample)| {
                sample.accelerators().contains(&family) || claims_one(workload, sample)
            })
            .collect_vec();
        for (pool, rank, namespaces) in routes(draft, nodes, family, &equipped, &asking) {
            let Some(pool) = draft.pools.get_mut(pool) else { continue };
            let route = &mut pool.accelerator_route;
            route.namespaces =
                match (route.resources.is_empty(), route.namespaces.take(), namespaces) {
                    (true, _, namespaces) => namespaces,
                    (false, earlier, namespaces) => {
                        earlier.zip(namespaces).map(|(earlier, more)| &earlier | &more)
                    }
                };
            route.resources.insert(family.to_owned());
            route.device_classes.extend(device_classes.iter().cloned());
            precedence
                .entry(pool.name.clone())
                .and_modify(|earlier| *earlier = rank.min(*earlier))
                .or_insert(rank);
        }
    }
    draft.pools.sort_by_key(|pool| match pool.namespaces.is_empty() {
        false => Precedence::Dedicated,
        true => precedence.get(&pool.name).copied().unwrap_or(Precedence::Other),
    });
}

/// The pools to route one accelerator to, by position, each with the namespaces that it is limited to.
fn routes(
    draft: &mut DraftPolicy,
    nodes: &DraftNodes<'_>,
    family: &str,
    equipped: &NodeSet,
    asking: &[(&Workload<'_>, &Sample<'_>)],
) -> Vec<(usize, Precedence, Option<BTreeSet<String>>)> {
    let has_it = |pool: &DraftPool| {
        !pool.protection.taints.is_empty() && !pool.protection.members.is_disjoint(equipped)
    };
    let mut chosen = draft
        .pools
        .iter()
        .positions(|pool| has_it(pool) && pool.protection.is_for_hardware())
        .collect_vec();
    if chosen.is_empty() {
        // A team's taint on just the nodes that have the accelerator may still be about that alone.
        let is_unclaimed = |pool: &DraftPool| {
            has_it(pool) && pool.protection.members == *equipped && pool.namespaces.is_empty()
        };
        chosen.extend(draft.pools.iter().positions(is_unclaimed).exactly_one().ok());
    }
    let described = |nodes: &[&DraftNode<'_>]| {
        format!(
            "{} ({})",
            count(nodes.len(), "node"),
            short_list(nodes.iter().map(|node| node.name()))
        )
    };
    if chosen.is_empty() {
        let all = described(&nodes.among(equipped).collect_vec());
        draft.remarks.push(format!(
            "{} is not routed: no taint reserves its {all} for that alone.",
            Text::from(family)
        ));
        return Vec::new();
    }
    let open_to_all =
        nodes.among(equipped).filter(|draft_node| draft_node.node.taints.is_empty()).collect_vec();
    for (_, pool) in draft
        .pools
        .iter_mut()
        .enumerate()
        .filter(|(position, _)| chosen.contains(position) && !open_to_all.is_empty())
    {
        pool.preferred_because =
            Some(format!("{} is also on {}", Text::from(family), described(&open_to_all)));
    }

    let mut users = vec![BTreeSet::new(); draft.pools.len()];
    // The pools that some pod uses without selecting them.
    let mut must_be_first = BTreeSet::new();
    for (workload, sample) in asking.iter().filter(|(workload, _)| workload.role != Role::OneOff) {
        // With no pod to go by, selectors that pick among the accelerator's nodes say where it runs.
        let selected: NodeSet = nodes
            .selected_by(&sample.pod.spec)
            .take_while(|_| sample.nodes.is_empty())
            .filter(|position| equipped.contains(position))
            .collect();
        let used = if sample.nodes.is_empty() && selected != *equipped {
            &selected
        } else {
            &sample.nodes
        };
        for (pool, users) in draft
            .pools
            .iter()
            .zip(&mut users)
            .filter(|(pool, _)| has_it(pool) && !pool.protection.is_a_caution())
        {
            let is_meant = pool.protection.is_for_hardware()
                || sample.names_a_taint_of(&pool.protection)
                || sample.is_kept_to(&pool.protection, nodes);
            if is_meant
                && !used.is_disjoint(&pool.protection.members)
                && !pool.namespaces.contains_key(&*workload.name.namespace)
            {
                users.insert(workload.name.namespace.to_string());
                let selects_others = nodes.selected_by(&sample.pod.spec).any(|position| {
                    equipped.contains(&position) && !pool.protection.members.contains(&position)
                });
                must_be_first.extend(selects_others.then_some(&pool.name));
            }
        }
    }
    let default = draft
        .pools
        .iter()
        .zip(&users)
        .enumerate()
        .filter(|(position, _)| chosen.contains(position))
        .min_by_key(|(_, (pool, users))| {
            (is_costly(pool, nodes), Reverse(users.len()), Reverse(pool.protection.members.len()))
        });
    let default = default.map(|(position, _)| position);
    let route = |(position, users): (usize, BTreeSet<String>)| match (
        chosen.contains(&position),
        users.is_empty(),
    ) {
        (true, _) if Some(position) == default => Some((position, Precedence::Default, None)),
        (true, true) => Some((position, Precedence::Other, None)),
        (true, false)
            if draft.pools.get(position).is_some_and(|pool| must_be_first.contains(&pool.name)) =>
        {
            Some((position, Precedence::Limited, Some(users)))
        }
        (true, false) => Some((position, Precedence::Other, Some(users))),
        (false, false) => Some((position, Precedence::Team, Some(users))),
        (false, true) => None,
    };
    users.into_iter().enumerate().filter_map(route).collect()
}

fn is_costly(pool: &DraftPool, nodes: &DraftNodes<'_>) -> bool {
    let models =
        nodes.among(&pool.protection.members).filter_map(|member| accelerator_model(&member.node));
    models
        .chain([&*pool.name])
        .any(|name| COSTLY_MODELS.iter().any(|costly| name.to_lowercase().contains(costly)))
}

/// The vendor's device classes that some claim in the cluster asks for.
fn claimed_classes(snapshot: &ClusterSnapshot, family: &str) -> Vec<String> {
    let claims =
        || snapshot.store.claims.values().chain(snapshot.store.claim_templates.values()).flatten();
    let of_vendor = DEVICE_CLASSES.into_iter().filter(|(vendor, _)| family.starts_with(vendor));
    of_vendor
        .filter(|(_, class)| claims().any(|asked| asked == class))
        .map(|(_, class)| class.to_owned())
        .collect()
}
