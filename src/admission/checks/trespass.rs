//! A pod may not reach a reserved pool or the control plane unless a `route` or `allow` rule lets
//! it in. This is the first guarantee.
//!
//! Reads what `reach` reads.

use super::fencing::{self, FenceObstacle, FenceScope};
use super::reach::Reach;
use crate::admission::context::PodContext;
use crate::admission::placement::MutatedPlacement;
use crate::admission::violation::{Trespass, TrespassCause, Violation};
use crate::policy::Mode;

/// One violation for each target that the pod reaches and may not use, with the reason why it was
/// not fenced instead.
pub fn check<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    mode: Mode,
) -> Vec<Violation<'a>> {
    let reach = Reach::of(context, placement);
    let trespass = |target| {
        let paths = Some(reach.paths(target)).filter(|paths| !paths.is_empty())?;
        let cause = match context.is_allowed(target) {
            Ok(true) => return None,
            Ok(false) => {
                fencing::fence(context, &placement.affinity, target, &paths, FenceScope::PerPolicy)
                    .map_or_else(TrespassCause::Unfenceable, |_| TrespassCause::Unfenced)
            }
            Err(error) => TrespassCause::Undecided(error),
        };
        if matches!(cause, TrespassCause::Unfenced)
            && fencing::is_absent_control_plane(context, target)
        {
            return None;
        }
        let is_blamed = matches!(cause, TrespassCause::Unfenceable(FenceObstacle::Blame));
        let taints = paths.iter().flat_map(|path| path.taints.iter().copied());
        let taints: Vec<_> = taints
            .filter(|taint| !(is_blamed && fencing::is_tolerated_automatically(context, *taint)))
            .collect();
        placement.work.spend(100 + placement.tolerations.len() * (taints.len() + 2));
        let tolerations = placement.tolerations.iter().copied().enumerate();
        Some(Violation::Trespass(Trespass {
            target,
            tolerations: tolerations
                .filter(|(_, toleration)| {
                    taints.iter().any(|taint| toleration.may_tolerate(*taint))
                })
                .collect(),
            labels: fencing::selectors_to_exclude(&paths).collect(),
            cause,
        }))
    };
    reach.targets_to_check(mode).into_iter().filter_map(trespass).collect()
}
