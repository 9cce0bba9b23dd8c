//! A pod gets the tolerations of all its pools, and the affinity of one.
//!
//! Reads `tolerations`, `nodeSelector` and node affinity.

use crate::admission::context::Case;
use crate::admission::defaults::is_default;
use crate::admission::placement::Draft;
use crate::api::{LabelSelector, NodeFilter, PreferredTerm, TaintPattern, Term, Toleration};
use crate::policy::{Mode, Placement, Pool};

/// A pool that a pod can be steered to.
#[derive(Clone, Copy, PartialEq)]
pub struct Candidate<'a> {
    pub pool: &'a Pool,
    pub nodes: &'a LabelSelector,
}

impl<'a> Candidate<'a> {
    /// `None` for a pool that only adds tolerations.
    pub fn of(pool: &'a Pool) -> Option<Self> {
        Some(Self { pool, nodes: pool.nodes.as_ref()? })
    }
}

pub fn route<'a>(case: &Case<'a>, draft: &mut Draft<'a>, level: Mode) {
    steer(case, draft, level);
    for extra in case.routing_pools(level).flat_map(|pool| &pool.extra_tolerations) {
        retime_defaults(case, draft, extra);
        draft.tolerate(extra);
    }
}

/// The part of routing that decides which nodes the pod fits.
pub fn steer<'a>(case: &Case<'a>, draft: &mut Draft<'a>, level: Mode) {
    for listed in case.routing_pools(level).flat_map(|pool| &pool.guard.taints) {
        draft.tolerate(&listed.toleration);
    }
    if draft.pin.is_some() {
        return;
    }
    let required = required_pools(case, level);
    if required.is_empty() {
        prefer(case, draft, &candidates(case, level).collect::<Vec<_>>());
    } else if !required.iter().any(|one| draft.filter.is_within(one.nodes))
        && let Some(chosen) = choose(case, &draft.filter, &required)
    {
        draft.filter.confine(chosen.nodes);
    }
}

/// The pod's pools that it must keep to one of.
pub fn required_pools<'a>(case: &Case<'a>, level: Mode) -> Vec<Candidate<'a>> {
    candidates(case, level).filter(|one| one.pool.placement == Placement::Required).collect()
}

fn candidates<'a>(case: &Case<'a>, level: Mode) -> impl Iterator<Item = Candidate<'a>> {
    case.routing_pools(level).filter_map(Candidate::of)
}

fn prefer<'a>(case: &Case<'a>, draft: &mut Draft<'a>, candidates: &[Candidate<'a>]) {
    let own = case.pod.spec.preferred_terms();
    let is_there = |one: &Candidate<'_>| {
        own.iter().any(|term| term.preference.match_expressions == one.nodes.requirements())
    };
    if !candidates.iter().any(is_there)
        && let Some(Candidate { pool, nodes }) = choose(case, &draft.filter, candidates)
        && let Placement::Preferred { weight } = pool.placement
    {
        draft.preference =
            Some(PreferredTerm { weight, preference: Term::new(nodes.requirements().to_vec()) });
    }
}

/// The first that the pod does not rule out. One whose nodes all fail the pod's selectors gives
/// way to a later one that fits; one with no nodes does not, since it may scale up from zero.
fn choose<'a>(
    case: &Case<'a>,
    filter: &NodeFilter<'_>,
    candidates: &[Candidate<'a>],
) -> Option<Candidate<'a>> {
    let open: Vec<_> =
        candidates.iter().copied().filter(|one| filter.overlaps(one.nodes)).collect();
    let by_real_nodes = || {
        let inventory = case.facts.inventory().ok()??;
        let first_fit = open
            .iter()
            .position(|one| inventory.members(one.pool).any(|node| filter.matches(node)))?;
        let first_empty = open
            .iter()
            .take(first_fit)
            .position(|one| inventory.members(one.pool).next().is_none());
        first_empty.or(Some(first_fit))
    };
    let position = if open.len() > 1 { by_real_nodes() } else { None };
    open.get(position.unwrap_or(0)).copied()
}

/// Eviction goes by the first matching toleration, so the default is edited, not appended to.
fn retime_defaults<'a>(case: &Case<'a>, draft: &mut Draft<'a>, extra: &Toleration<'_>) {
    for (index, own) in
        case.pod.spec.tolerations.iter().enumerate().filter(|(_, own)| is_default(own))
    {
        let taint = TaintPattern { key: &own.key, value: Some(""), effect: own.effect };
        if extra.tolerates(taint) && !draft.retimed.iter().any(|(taken, _)| *taken == index) {
            draft.retimed.push((index, extra.toleration_seconds));
        }
    }
}
