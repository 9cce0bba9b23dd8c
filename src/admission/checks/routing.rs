//! A pod gets the tolerations of all its pools, and the affinity of one.
//!
//! Reads `tolerations`, `nodeSelector` and node affinity.

use crate::admission::context::PodContext;
use crate::admission::defaults::is_default;
use crate::admission::placement::MutatedPlacement;
use crate::api::{
    LabelSelector, NodeSelectorTerm, PreferredSchedulingTerm, RequiredNodeAffinity, TaintPattern,
    Toleration,
};
use crate::policy::{Mode, Placement, Pool};

/// A pool with labels, which a pod can be given affinity for.
#[derive(Clone, Copy, PartialEq)]
pub struct CandidatePool<'a> {
    pub pool: &'a Pool,
    pub nodes: &'a LabelSelector,
}

impl<'a> CandidatePool<'a> {
    /// `None` for a pool that only adds tolerations.
    pub fn of(pool: &'a Pool) -> Option<Self> {
        Some(Self { pool, nodes: pool.nodes.as_ref()? })
    }
}

/// Adds the tolerations and the affinity that the pod's pools give it.
pub fn route<'a>(context: &PodContext<'a>, placement: &mut MutatedPlacement<'a>, mode: Mode) {
    tolerate_and_confine(context, placement, mode);
    for extra in context.routing_pools(mode).flat_map(|pool| &pool.extra_tolerations) {
        retime_defaults(context, placement, extra);
        placement.tolerate(extra);
    }
}

/// The part of routing that decides which nodes the pod fits: taints and affinity.
pub fn tolerate_and_confine<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    mode: Mode,
) {
    for listed in context.routing_pools(mode).flat_map(|pool| &pool.protection.taints) {
        placement.tolerate(&listed.toleration);
    }
    if placement.pin.is_some() {
        return;
    }
    let required = required_pools(context, mode);
    if required.is_empty() {
        prefer(context, placement, &candidates(context, mode).collect::<Vec<_>>());
    } else if !required.iter().any(|candidate| placement.affinity.is_within(candidate.nodes))
        && let Some(chosen) = choose(context, &placement.affinity, &required)
    {
        placement.affinity.confine(chosen.nodes);
    }
}

/// The pod's `Required` pools. It must be kept to one of them.
pub fn required_pools<'a>(context: &PodContext<'a>, mode: Mode) -> Vec<CandidatePool<'a>> {
    candidates(context, mode)
        .filter(|candidate| candidate.pool.placement == Placement::Required)
        .collect()
}

fn candidates<'a>(context: &PodContext<'a>, mode: Mode) -> impl Iterator<Item = CandidatePool<'a>> {
    context.routing_pools(mode).filter_map(CandidatePool::of)
}

/// Adds a preferred term for one `Preferred` pool, unless the pod has one from an earlier pass.
fn prefer<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    candidates: &[CandidatePool<'a>],
) {
    let written = context.pod.spec.preferred_terms();
    let is_there = |candidate: &CandidatePool<'_>| {
        written
            .iter()
            .any(|term| term.preference.match_expressions == candidate.nodes.requirements())
    };
    if !candidates.iter().any(is_there)
        && let Some(CandidatePool { pool, nodes }) =
            choose(context, &placement.affinity, candidates)
        && let Placement::Preferred { weight } = pool.placement
    {
        placement.preference = Some(PreferredSchedulingTerm {
            weight,
            preference: NodeSelectorTerm::new(nodes.requirements().to_vec()),
        });
    }
}

/// The first candidate that the pod's selectors do not rule out. A pool whose nodes all fail them
/// gives way to a later one that fits. A pool with no nodes does not, since it may scale up from
/// zero.
fn choose<'a>(
    context: &PodContext<'a>,
    affinity: &RequiredNodeAffinity<'_>,
    candidates: &[CandidatePool<'a>],
) -> Option<CandidatePool<'a>> {
    let open: Vec<_> =
        candidates.iter().copied().filter(|candidate| affinity.overlaps(candidate.nodes)).collect();
    let by_real_nodes = || {
        let node_index = context.cluster.node_index().ok()??;
        let first_fit = open.iter().position(|candidate| {
            node_index.members(candidate.pool).any(|node| affinity.matches(node))
        })?;
        let first_empty = open
            .iter()
            .take(first_fit)
            .position(|candidate| node_index.members(candidate.pool).next().is_none());
        first_empty.or(Some(first_fit))
    };
    let position = if open.len() > 1 { by_real_nodes() } else { None };
    open.get(position.unwrap_or(0)).copied()
}

/// Gives the API server's default tolerations the pool's `tolerationSeconds`. Eviction goes by the
/// first toleration that matches, so appending another would do nothing.
fn retime_defaults<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    extra: &Toleration<'_>,
) {
    for (index, default) in
        context.pod.spec.tolerations.iter().enumerate().filter(|(_, default)| is_default(default))
    {
        let taint = TaintPattern { key: &default.key, value: Some(""), effect: default.effect };
        if extra.tolerates(taint) && !placement.retimed.iter().any(|(taken, _)| *taken == index) {
            placement.retimed.push((index, extra.toleration_seconds));
        }
    }
}
