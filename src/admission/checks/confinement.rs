//! A pod with `Required` pools must be held to one of them, so its routes must be decidable.
//!
//! Reads `nodeSelector`, required node affinity and `nodeName`.

use super::routing::{self, CandidatePool};
use crate::admission::context::PodContext;
use crate::admission::placement::MutatedPlacement;
use crate::admission::violation::{Escape, Violation};
use crate::policy::{Mode, Placement};

/// One violation for each missing fact that a route depends on.
pub fn check_routes<'a>(context: &PodContext<'a>, mode: Mode) -> Vec<Violation<'a>> {
    let mut doubts: Vec<&(_, _)> = Vec::new();
    for doubt @ (pool, error) in &context.undecided {
        if pool.protection.mode >= mode && !doubts.iter().any(|(_, earlier)| earlier == error) {
            doubts.push(doubt);
        }
    }
    doubts.into_iter().map(|(pool, error)| Violation::UndecidedRoute(pool, error.clone())).collect()
}

pub fn check<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    mode: Mode,
) -> Option<Violation<'a>> {
    let pools = routing::required_pools(context, mode);
    if !pools.iter().any(|one| one.pool.protection.mode >= mode) {
        return None;
    }
    // The pod may be held to a pool that a missing fact would make its own. That fact is reported.
    let possible = context
        .undecided
        .iter()
        .filter(|(pool, _)| pool.placement == Placement::Required && pool.protection.mode >= mode);
    let possible = possible.filter_map(|(pool, _)| CandidatePool::of(pool));
    let escape =
        escape(context, placement, &pools.iter().copied().chain(possible).collect::<Vec<_>>())?;
    Some(Violation::Unconfined(pools, escape))
}

fn escape<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    pools: &[CandidatePool<'a>],
) -> Option<Escape<'a>> {
    match &placement.pin {
        Some(pin) => pin.names().iter().find_map(|name| match context.cluster.node(name) {
            Ok(node) => {
                (!pools.iter().any(|one| one.pool.selects(node))).then_some(Escape::Named(node))
            }
            Err(error) => Some(Escape::Unknown(error)),
        }),
        None if pools.iter().any(|one| placement.affinity.is_within(one.nodes)) => None,
        None if pools.iter().any(|one| placement.affinity.overlaps(one.nodes)) => {
            Some(Escape::Loose)
        }
        None => Some(Escape::RuledOut),
    }
}
