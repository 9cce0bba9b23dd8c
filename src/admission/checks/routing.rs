//! A pod gets the tolerations of all its pools, and the affinity of its first candidate that its
//! selectors do not contradict. Where that pool may never take it, it gets the OR of them all.
//!
//! Reads `tolerations`, `nodeSelector`, node affinity and `schedulingGates`.

use super::candidates::{self, CandidatePool};
use super::{default_pool, existing_nodes, runtime_class};
use crate::admission::context::PodContext;
use crate::admission::defaults::is_default_toleration;
use crate::admission::placement::{MutatedPlacement, NodePin};
use crate::api::{NodeSelectorTerm, PreferredSchedulingTerm, TaintPattern, Toleration};
use crate::policy::{Mode, Placement, Pool};

/// Adds the tolerations and the affinity that the pod's pools give it. Returns the pools in that
/// affinity, or all of the pod's if it gets none.
pub fn route<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    mode: Mode,
) -> Vec<&'a Pool> {
    tolerate_taints(context, placement, mode);
    let default = default_pool::taking(context, placement, mode.min(Mode::Warn));
    for extra in context
        .routing_pools(mode)
        .chain(default.map(|default| default.pool))
        .flat_map(|pool| &pool.extra_tolerations)
    {
        if placement.work.spend(4 * context.pod.spec.tolerations.len()) {
            retime_defaults(context, placement, extra);
        }
        placement.tolerate(extra);
    }
    let mut routed: Vec<_> = add_affinity(context, placement, mode)
        .into_iter()
        .map(|candidate| candidate.pool)
        .collect();
    routed.extend(
        default
            .filter(|default| {
                default_pool::confine(context, placement, *default)
                    && placement.affinity.overlaps(default.nodes)
            })
            .map(|default| default.pool),
    );
    if routed.is_empty() {
        routed.extend(context.routing_pools(mode));
    }
    let without_labels = context.routing_pools(mode).filter(|pool| pool.nodes.is_none());
    runtime_class::add(context, placement, routed.iter().copied().chain(without_labels));
    if let Some(class) = placement.added_runtime_class().filter(|_| routed.len() > 1) {
        routed.retain(|pool| class.leaves_open(pool));
    }
    routed
}

/// Adds the tolerations for the pools' taints alone.
pub fn tolerate_taints<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    mode: Mode,
) {
    for toleration in context.routing_pools(mode).flat_map(Pool::taint_tolerations) {
        placement.tolerate_without_time_limit(toleration);
    }
}

/// Adds the node affinity alone, and returns the pools in it.
pub fn add_affinity<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    mode: Mode,
) -> Vec<CandidatePool<'a>> {
    let required = candidates::required(context, mode.min(Mode::Warn));
    if required.is_empty() {
        return Vec::from_iter(prefer(context, placement, mode));
    }
    // A pool in `Warn` holds the pod if it can. If not, the pod must still be kept to the enforced ones.
    confine(context, placement, required)
        .or_else(|| confine(context, placement, candidates::required(context, mode)))
        .unwrap_or_default()
}

/// Keeps the pod to some of the candidates, and returns those. `None` if it rules them all out.
fn confine<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    mut open: Vec<CandidatePool<'a>>,
) -> Option<Vec<CandidatePool<'a>>> {
    if let Some(pin) = &placement.pin {
        let named: Vec<_> =
            pin.names().iter().filter_map(|name| context.cluster.node(name).ok()).collect();
        open.retain(|candidate| {
            !placement.work.has_run_out()
                && named.iter().any(|node| candidate.selects(node, placement.work))
        });
        if let NodePin::Direct(_) = pin {
            return Some(open).filter(|open| !open.is_empty());
        }
    }
    if let Some(positions) = placement.affinity.enclosing(&CandidatePool::selectors(&open)) {
        return positions.into_iter().map(|position| open.get(position).copied()).collect();
    }
    open.retain(|candidate| placement.affinity.overlaps(candidate.nodes));
    let first = *open.first()?;
    let needs_them_all = open.len() > 1
        && (first.pool.spills
            || context.pod.spec.is_gated()
            || placement.pin.is_some()
            || existing_nodes::select_away_from(context, &placement.affinity, first));
    if needs_them_all
        && let Some(affinity) = placement.affinity.within(&CandidatePool::selectors(&open))
    {
        placement.affinity = affinity;
        placement.preferences = ranked(&open);
        return Some(open);
    }
    placement.affinity = placement.affinity.within(&[first.nodes])?;
    Some(vec![first])
}

/// Preferred terms for the candidates in their order, with weights as far apart as can be.
fn ranked<'a>(candidates: &[CandidatePool<'a>]) -> Vec<PreferredSchedulingTerm<'a>> {
    let steps = i32::try_from(candidates.len()).unwrap_or(i32::MAX).max(2) - 1;
    let term = |(rank, candidate): (i32, &CandidatePool<'a>)| {
        preference(*candidate, 100 - 99 * rank / steps)
    };
    (0..).zip(candidates).map(term).collect()
}

fn preference(candidate: CandidatePool<'_>, weight: i32) -> PreferredSchedulingTerm<'_> {
    let preference = NodeSelectorTerm::new(candidate.nodes.requirements().to_vec());
    PreferredSchedulingTerm { weight, preference }
}

/// Adds a preferred term for one `Preferred` pool, unless the pod has one from an earlier pass: the
/// first that has no nodes yet or one that its selectors meet, or else the first that they do not contradict.
fn prefer<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    mode: Mode,
) -> Option<CandidatePool<'a>> {
    if placement.pin.is_some() {
        return None;
    }
    let written = context.pod.spec.preferred_terms();
    let is_there = |candidate: &CandidatePool<'_>| {
        context.cluster.work.spend(2 * written.len())
            && written
                .iter()
                .any(|term| term.preference.match_expressions == candidate.nodes.requirements())
    };
    if let Some(candidate) = candidates::with_labels(context, mode).find(is_there) {
        return Some(candidate);
    }
    let open: Vec<_> = candidates::with_labels(context, mode)
        .filter(|candidate| placement.affinity.overlaps(candidate.nodes))
        .collect();
    let is_usable = |candidate: &&CandidatePool<'_>| {
        open.len() == 1
            || !existing_nodes::exist_in(context, **candidate)
            || !existing_nodes::select_away_from(context, &placement.affinity, **candidate)
    };
    let chosen = *open.iter().find(is_usable).or(open.first())?;
    if let Placement::Preferred { weight } = chosen.pool.placement {
        placement.preferences = vec![preference(chosen, weight)];
    }
    Some(chosen)
}

/// Gives the API server's default tolerations the pool's `tolerationSeconds`. Eviction goes by the
/// first toleration that matches, so appending another would do nothing.
fn retime_defaults<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    extra: &Toleration<'_>,
) {
    for (index, default) in context
        .pod
        .spec
        .tolerations
        .iter()
        .enumerate()
        .filter(|(_, default)| is_default_toleration(default))
    {
        let taint = TaintPattern { key: &default.key, value: Some(""), effect: default.effect };
        if extra.tolerates(taint) && !placement.retimed.iter().any(|(taken, _)| *taken == index) {
            placement.retimed.push((index, extra.toleration_seconds));
        }
    }
}
