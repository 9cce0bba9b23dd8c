//! A pod with `Required` pools may run only in its candidates among them. This is the second guarantee. It follows that
//! a pod is refused while it is unknown which pools are its own.
//!
//! Reads `nodeSelector`, required node affinity and `nodeName`.

use super::candidates::{self, CandidatePool};
use crate::admission::context::PodContext;
use crate::admission::placement::{MutatedPlacement, NodePin};
use crate::admission::violation::{ConfinementGap, Violation};
use crate::policy::{Mode, Placement};

/// One violation for each missing fact that a route depends on.
pub fn check_routes<'a>(context: &PodContext<'a>, mode: Mode) -> Vec<Violation<'a>> {
    let mut distinct: Vec<&(_, _)> = Vec::new();
    for undecided @ (pool, error) in &context.undecided {
        if pool.protection.mode >= mode
            && context.cluster.work.spend(4 * distinct.len())
            && !distinct.iter().any(|(_, earlier)| earlier == error)
        {
            distinct.push(undecided);
        }
    }
    distinct
        .into_iter()
        .map(|(pool, error)| Violation::UndecidedRoute(pool, error.clone()))
        .collect()
}

/// The violation, if the pod could run outside its `Required` pools or rules them all out.
pub fn check<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    mode: Mode,
) -> Option<Violation<'a>> {
    let pools = candidates::required(context, mode);
    if !pools.iter().any(|required| required.pool.protection.mode >= mode) {
        return None;
    }
    // The pod may be kept to a pool that a failed look-up leaves undecided. `check_routes` reports
    // that, so it is no second violation.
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
) -> Option<ConfinementGap<'a>> {
    let mut named =
        placement.pin.iter().flat_map(NodePin::names).take_while(|_| !placement.work.has_run_out());
    let by_name = named.find_map(|name| match context.cluster.node(name) {
        Ok(node) => (!pools.iter().any(|required| required.selects(node, placement.work)))
            .then_some(ConfinementGap::Named(node)),
        Err(error) => Some(ConfinementGap::Unknown(error)),
    });
    // A node that is named by affinity may leave the pool while the pod waits.
    if by_name.is_some() || matches!(placement.pin, Some(NodePin::Direct(_))) {
        return by_name;
    }
    if placement.affinity.enclosing(&CandidatePool::selectors(pools)).is_some() {
        return None;
    }
    let is_loose = pools.iter().any(|required| placement.affinity.overlaps(required.nodes));
    Some(if is_loose { ConfinementGap::Loose } else { ConfinementGap::RuledOut })
}
