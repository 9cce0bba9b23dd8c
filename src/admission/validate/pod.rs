//! Validates a pod that is created or updated.

use super::{warn_of_unmet_selectors, with_pod_context};
use crate::admission::context::{Context, Origin, PodContext};
use crate::admission::modes::{self, PendingMutation};
use crate::admission::placement::MutatedPlacement;
use crate::admission::violation::Violation;
use crate::admission::{Finding, UserInfo, admitted_for, checks, messages};
use crate::api::Pod;
use crate::policy::{Mode, Policy};

pub fn created<'a>(context: Context<'a>, user: &'a UserInfo<'a>, pod: &'a Pod<'a>) -> Vec<Finding> {
    let mut found = with_pod_context(context, pod, Origin::Pod(user), |context| {
        let mut found = modes::findings(context, PendingMutation::Withheld);
        warn_of_unmet_selectors(context, &mut found);
        found
    });
    found.extend(check_record(context, Origin::Pod(user), pod, None));
    found
}

/// Reports only what the update adds, so that a pod which is older than the policy can still be
/// relabelled or lose a finalizer. An update that removes the last scheduling gate is judged in full.
pub fn updated<'a>(
    context: Context<'a>,
    user: &'a UserInfo<'a>,
    old: &'a Pod<'a>,
    new: &'a Pod<'a>,
) -> Vec<Finding> {
    let keeps_its_spec = old.spec == new.spec;
    let origin = Origin::Update(user);
    if keeps_its_spec && !changes_a_routing_label(context.policy, old, new) {
        return Vec::from_iter(check_record(context, origin, new, Some(old)));
    }
    let (before, work) = (PodContext::new(context, old, origin).ok(), &context.cluster.work);
    let mut found = with_pod_context(context, new, origin, |context| {
        let old_violations: Vec<_> = before.iter().flat_map(violations_by_mode).collect();
        let is_added = |mode, violation: &Violation<'_>| {
            let was_there = |(found_in, earlier): &(Mode, Violation<'_>)| {
                *found_in == mode && earlier.is_like(violation)
            };
            work.spend(2 * old_violations.len())
                && (!old_violations.iter().any(was_there)
                    || violation.is_worse_than_in(&old.spec, work))
        };
        let mut found = modes::findings_where(context, PendingMutation::None, is_added);
        if keeps_its_spec {
            found.iter_mut().for_each(messages::blame_labels);
        }
        if old.spec.is_gated() && !new.spec.is_gated() {
            context.count_user_of(old);
            // Neither a fence nor a claim's template can be put back, and the binding is judged.
            let mut older =
                modes::findings_where(context, PendingMutation::None, |mode, violation| {
                    !is_added(mode, violation)
                        && !violation.lacks_only_a_fence()
                        && !violation.awaits_a_claim()
                });
            older.iter_mut().for_each(messages::blame_gate);
            found.extend(older);
        }
        found
    });
    found.extend(check_record(context, origin, new, Some(old)));
    found
}

/// The finding, if the record of whom the pod was admitted for is neither the stored one nor the
/// one that mutation writes.
fn check_record<'a>(
    context: Context<'a>,
    origin: Origin<'a>,
    pod: &'a Pod<'a>,
    old: Option<&Pod<'_>>,
) -> Option<Finding> {
    let record = pod.metadata.admitted_for();
    let needed = || {
        let context = PodContext::new(context, pod, origin).ok()?;
        let needed = match old {
            Some(old) => admitted_for::needed_by_update(&context, old),
            None => admitted_for::needed(&context, &MutatedPlacement::of(&context)),
        };
        needed.filter(|_| !context.cluster.work.has_run_out())
    };
    let is_true = record == old.and_then(|old| old.metadata.admitted_for())
        || record.is_some() && record == needed().as_deref();
    (!is_true).then(messages::forged_record)
}

fn violations_by_mode<'a>(context: &PodContext<'a>) -> Vec<(Mode, Violation<'a>)> {
    let placement = MutatedPlacement::of(context);
    let in_mode = |&mode| {
        checks::violations(context, &placement, mode)
            .into_iter()
            .map(move |violation| (mode, violation))
    };
    context.policy.modes().iter().flat_map(in_mode).collect()
}

/// Whether the two differ in a label that a route reads. If not, they have the same pools, and even a
/// pod that is too large to judge may be relabelled.
fn changes_a_routing_label(policy: &Policy, old: &Pod<'_>, new: &Pod<'_>) -> bool {
    let mut keys = old.labels().keys().chain(new.labels().keys()).map(|key| &**key);
    keys.any(|key| {
        policy.routing_label_keys.contains(key) && old.labels().get(key) != new.labels().get(key)
    })
}
