//! Validates a pod that is created or updated.

use super::with_pod_context;
use crate::admission::context::{Context, Origin, PodContext};
use crate::admission::modes::{self, PendingMutation};
use crate::admission::placement::MutatedPlacement;
use crate::admission::{Finding, UserInfo, checks, messages};
use crate::api::Pod;

pub fn created<'a>(context: Context<'a>, user: &'a UserInfo<'a>, pod: &'a Pod<'a>) -> Vec<Finding> {
    with_pod_context(context, pod, Origin::Pod(user), |context| {
        modes::findings(context, PendingMutation::Withheld)
    })
}

/// Reports only what the update adds, so that a pod which is older than the policy can still be
/// relabelled or lose a finalizer.
pub fn updated<'a>(
    context: Context<'a>,
    user: &'a UserInfo<'a>,
    old: &'a Pod<'a>,
    new: &'a Pod<'a>,
) -> Vec<Finding> {
    if old.spec == new.spec && old.labels() == new.labels() {
        return Vec::new();
    }
    let before = PodContext::new(context, old, Origin::Pod(user));
    if before.is_err() && old.spec == new.spec {
        return Vec::new();
    }
    let mut found = with_pod_context(context, new, Origin::Pod(user), |context| {
        let in_use = context.policy.modes().iter().copied();
        let old_violations: Vec<_> = (before.iter())
            .flat_map(|before| {
                in_use.clone().map(move |mode| {
                    (mode, checks::violations(before, &MutatedPlacement::of(before), mode))
                })
            })
            .collect();
        modes::findings_where(context, PendingMutation::None, |mode, violation| {
            let mut earlier = old_violations
                .iter()
                .filter(|(found_in, _)| *found_in == mode)
                .flat_map(|(_, found)| found);
            !earlier.any(|earlier| earlier.is_like(violation))
                || violation.is_worse_than_in(&old.spec)
        })
    });
    if old.spec == new.spec {
        found.iter_mut().for_each(messages::blame_labels);
    }
    found
}
