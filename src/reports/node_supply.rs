//! Whether one of Karpenter's NodePools could make a node for a pod. The sizes of its machines, and what
//! the cloud has in stock, are not known.

use std::cmp::Reverse;
use std::fmt;

use itertools::Itertools;

use super::accelerators::{self, advertised, family_of, is_accelerator};
use crate::api::{
    MAX_TERMS, NODE_POOL_LABEL, NodePool, NodeSelectorTerm, PodSpec, Quantity, Requirement, Taint,
    Text,
};
use crate::scheduler::{ClaimState, PendingPod, PodClaim};
use crate::snapshot::ClusterSnapshot;

/// Why a NodePool cannot make a node for a pod. Ordered from the one that comes closest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    NotReady,
    Limit(String, Quantity),
    Taint(Taint),
    Accelerator(String),
    /// A requirement of the pod, or of one of its volumes.
    Label(String),
    NamedNodes,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReady => f.write_str("is not ready"),
            Self::Limit(resource, limit) => write!(f, "is at its limit of {limit} {resource}"),
            Self::Taint(taint) => write!(f, "has the untolerated taint {taint}"),
            Self::Accelerator(resource) => write!(f, "has no machines with {resource}"),
            Self::Label(requirement) => write!(f, "cannot meet {requirement}"),
            Self::NamedNodes => f.write_str("cannot make a node that the pod names"),
        }
    }
}

/// Each NodePool, in the order in which Karpenter tries them, with why it cannot make a node for the pod.
pub fn obstacles<'s>(
    snapshot: &'s ClusterSnapshot,
    pod: &PendingPod<'_>,
    claims: &[PodClaim<'_>],
) -> Vec<(&'s NodePool, Option<Obstacle>)> {
    let node_selector = node_selector_of(&pod.spec);
    let of_volumes = claims.iter().filter_map(|claim| match claim.state {
        ClaimState::Bound(volume) => Some(&volume.node_terms[..]),
        ClaimState::Waiting(waiting) => Some(&waiting.class?.node_terms[..]),
        ClaimState::Unusable(_) | ClaimState::Unknown => None,
    });
    let alternatives = alternatives(&node_selector, of_volumes.chain([pod.spec.required_terms()]));
    let node_pools =
        snapshot.node_pools.values().sorted_by_key(|node_pool| Reverse(node_pool.weight));
    node_pools
        .map(|node_pool| (node_pool, obstacle(snapshot, node_pool, pod, &alternatives)))
        .collect()
}

/// Whether some node of the NodePool could match the pod's `nodeSelector` and required affinity.
pub fn meets_selectors(node_pool: &NodePool, spec: &PodSpec<'_>) -> bool {
    let node_selector = node_selector_of(spec);
    let alternatives = alternatives(&node_selector, [spec.required_terms()].into_iter());
    alternatives.iter().any(|wanted| node_pool.first_unmet(wanted).is_none())
}

fn node_selector_of<'p>(spec: &PodSpec<'p>) -> Vec<Requirement<'p>> {
    spec.node_selector
        .iter()
        .map(|(key, value)| Requirement::one_of(key.clone(), [value.clone()]))
        .collect()
}

/// The ways in which a node can meet the selector and one term of each list. A term that names its nodes is none.
fn alternatives<'r>(
    node_selector: &'r [Requirement<'r>],
    lists: impl Iterator<Item = &'r [NodeSelectorTerm<'r>]>,
) -> Vec<Vec<&'r Requirement<'r>>> {
    lists.filter(|terms| !terms.is_empty()).fold(
        vec![node_selector.iter().collect()],
        |so_far, terms| {
            let usable =
                terms.iter().filter(|term| !term.is_empty() && term.match_fields.is_empty());
            let pairs = so_far.iter().cartesian_product(usable).take(MAX_TERMS);
            pairs
                .map(|(earlier, term)| {
                    earlier.iter().copied().chain(&term.match_expressions).collect()
                })
                .collect()
        },
    )
}

fn obstacle<'r>(
    snapshot: &ClusterSnapshot,
    node_pool: &'r NodePool,
    pod: &PendingPod<'_>,
    alternatives: &[Vec<&'r Requirement<'r>>],
) -> Option<Obstacle> {
    let unmet: Option<Vec<_>> =
        alternatives.iter().map(|wanted| node_pool.first_unmet(wanted)).collect();
    if let Some(unmet) = unmet {
        return Some(
            unmet.first().map_or(Obstacle::NamedNodes, |first| Obstacle::Label(first.to_string())),
        );
    }
    let requests = &pod.info.scheduling.requests;
    if let Some(resource) = requests
        .keys()
        .find(|resource| is_accelerator(resource) && lacks(snapshot, node_pool, resource))
    {
        return Some(Obstacle::Accelerator(resource.to_string()));
    }
    if let Some(taint) = node_pool
        .taints
        .iter()
        .find(|taint| taint.effect.blocks() && !pod.spec.tolerates(taint.exactly()))
    {
        return Some(Obstacle::Taint(taint.clone()));
    }
    if let Some((resource, limit)) = node_pool.reached_limit(requests) {
        return Some(Obstacle::Limit(resource.to_string(), limit));
    }
    (!node_pool.is_ready).then_some(Obstacle::NotReady)
}

fn lacks(snapshot: &ClusterSnapshot, node_pool: &NodePool, resource: &Text<'_>) -> bool {
    let vendor = |resource| str::split(resource, '/').next();
    let meant_for = accelerators::of_node_pool(node_pool);
    let is_on_a_node = || {
        let own = snapshot.hosts.values().filter(|info| {
            info.node.labels.get(NODE_POOL_LABEL).is_some_and(|name| **name == *node_pool.name)
        });
        own.flat_map(advertised).any(|(name, _)| family_of(name) == family_of(resource))
    };
    (accelerators::lists_machine_types(node_pool) || !meant_for.is_empty())
        && !meant_for.iter().any(|family| vendor(family) == vendor(resource))
        && !is_on_a_node()
}
