//! A pod with `Required` pools must be held to one of them, so its routes must be decidable.
//!
//! Reads `nodeSelector`, required node affinity and `nodeName`.

use super::routing::{self, Candidate};
use crate::admission::context::Case;
use crate::admission::placement::Draft;
use crate::admission::violation::{Escape, Violation};
use crate::policy::{Mode, Placement};

/// One violation for each missing fact that a route depends on.
pub fn check_routes<'a>(case: &Case<'a>, level: Mode) -> Vec<Violation<'a>> {
    let mut doubts: Vec<&(_, _)> = Vec::new();
    for doubt @ (pool, gap) in &case.undecided {
        if pool.guard.mode >= level && !doubts.iter().any(|(_, earlier)| earlier == gap) {
            doubts.push(doubt);
        }
    }
    doubts.into_iter().map(|(pool, gap)| Violation::UndecidedRoute(pool, gap.clone())).collect()
}

pub fn check<'a>(case: &Case<'a>, draft: &Draft<'a>, level: Mode) -> Option<Violation<'a>> {
    let pools = routing::required_pools(case, level);
    if !pools.iter().any(|one| one.pool.guard.mode >= level) {
        return None;
    }
    // The pod may be held to a pool that a missing fact would make its own. That fact is reported.
    let possible = case
        .undecided
        .iter()
        .filter(|(pool, _)| pool.placement == Placement::Required && pool.guard.mode >= level);
    let possible = possible.filter_map(|(pool, _)| Candidate::of(pool));
    let escape = escape(case, draft, &pools.iter().copied().chain(possible).collect::<Vec<_>>())?;
    Some(Violation::Unconfined(pools, escape))
}

fn escape<'a>(case: &Case<'a>, draft: &Draft<'a>, pools: &[Candidate<'a>]) -> Option<Escape<'a>> {
    match &draft.pin {
        Some(pin) => pin.names().iter().find_map(|name| match case.facts.node(name) {
            Ok(node) => {
                (!pools.iter().any(|one| one.pool.selects(node))).then_some(Escape::Named(node))
            }
            Err(gap) => Some(Escape::Unknown(gap)),
        }),
        None if pools.iter().any(|one| draft.filter.is_within(one.nodes)) => None,
        None if pools.iter().any(|one| draft.filter.overlaps(one.nodes)) => Some(Escape::Loose),
        None => Some(Escape::RuledOut),
    }
}
