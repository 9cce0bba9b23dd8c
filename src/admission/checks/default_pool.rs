//! The default pool takes each pod that has no `Required` pool, except a DaemonSet's and one that names its
//! nodes. Such a pod may also use its `Preferred` pools, and those that it is allowed in and reaches.
//!
//! It reserves nothing. So a pod that missed its affinity, as in an outage, is not denied for that, and
//! where no affinity can say where a pod may go, it gets none.
//!
//! Reads what `reach` reads, and `schedulingGates`.

use itertools::Itertools;

use super::candidates::{self, CandidatePool};
use super::fencing;
use super::reach::{Reach, ReachedNodes};
use crate::admission::context::PodContext;
use crate::admission::placement::MutatedPlacement;
use crate::admission::violation::{ConfinementGap, Violation};
use crate::api::LabelSelector;
use crate::policy::{Mode, Placement, Pool, ProtectedNodes};

/// The default pool, if it takes the pod and is in this mode or a stricter one. A `Required` pool in any mode counts,
/// or a GPU pod would be kept off its nodes while their pool is being tried out.
pub fn taking<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    mode: Mode,
) -> Option<CandidatePool<'a>> {
    let pool = context.policy.default_pool().filter(|pool| pool.protection.mode >= mode)?;
    let mut own = context.pools.iter().chain(context.undecided.iter().map(|(pool, _)| pool));
    let is_taken = placement.pin.is_none()
        && !context.is_daemon_set()
        && own.all(|pool| pool.placement != Placement::Required);
    CandidatePool::of(pool).filter(|_| is_taken)
}

/// Keeps the pod to the default pool and the others that it may use. Returns whether it is kept to them.
pub fn confine<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    default: CandidatePool<'a>,
) -> bool {
    let usable = usable_nodes(context, placement, default).filter(|usable| !usable.is_empty());
    let affinity = usable.and_then(|usable| placement.affinity.within(&usable));
    affinity.map(|affinity| placement.affinity = affinity).is_some()
}

/// The violation, if the pod's selectors rule out all of them.
pub fn check<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    mode: Mode,
) -> Option<Violation<'a>> {
    let default = taking(context, placement, mode)?;
    let is_ruled_out = !placement.affinity.overlaps(default.nodes)
        && usable_nodes(context, placement, default)?.is_empty();
    is_ruled_out.then(|| Violation::Unconfined(vec![default], ConfinementGap::RuledOut))
}

/// The pools of which the pod must run in one: its candidates, or else the default pool if it may use no other.
pub fn or_candidates<'a>(context: &PodContext<'a>) -> Vec<CandidatePool<'a>> {
    let required = candidates::required(context, Mode::Warn);
    if required.is_empty() { Vec::from_iter(alone(context)) } else { required }
}

fn alone<'a>(context: &PodContext<'a>) -> Option<CandidatePool<'a>> {
    context.policy.default_pool()?;
    let placement = MutatedPlacement::of(context);
    taking(context, &placement, Mode::Warn).filter(|default| {
        usable_nodes(context, &placement, *default).is_some_and(|usable| usable == [default.nodes])
    })
}

/// The selectors that the pod's own leave open. `None` if it may use a pool that has no labels.
fn usable_nodes<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    default: CandidatePool<'a>,
) -> Option<Vec<&'a LabelSelector>> {
    let (policy, reach) = (context.policy, Reach::of(context, placement));
    let mut usable = vec![default.nodes];
    usable.extend(context.pools.iter().filter_map(|pool| pool.nodes.as_ref()));
    // A queue such as Kueue may yet add the toleration for any pool that the pod is allowed in.
    let is_gated = context.pod.spec.is_gated();
    let others: Vec<&Pool> = match is_gated || context.matches_any(&policy.allow) != Ok(false) {
        true => policy.pools.iter().collect(),
        false => policy.unreserved_pools_with_visitors().collect(),
    };
    for target in
        others.into_iter().map(ProtectedNodes::Pool).chain(reach.targets_to_check(Mode::Audit))
    {
        if context.is_allowed(target) == Ok(false)
            || fencing::is_absent_control_plane(context, target)
        {
            continue;
        }
        match target {
            ProtectedNodes::Pool(Pool { nodes: Some(nodes), .. }) if is_gated => usable.push(nodes),
            ProtectedNodes::Pool(Pool { nodes: None, protection, .. }) => {
                let mut taints = protection.blocking_taints().peekable();
                if taints.peek().is_some() && taints.all(|taint| placement.tolerates(taint)) {
                    return None;
                }
            }
            _ => usable.extend(reach.paths(target).iter().filter_map(|path| match path.to {
                ReachedNodes::Labelled(nodes) => Some(nodes),
                _ => None,
            })),
        }
    }
    let distinct = usable.into_iter().unique_by(|nodes| std::ptr::from_ref(*nodes));
    Some(distinct.filter(|nodes| placement.affinity.overlaps(nodes)).collect())
}
