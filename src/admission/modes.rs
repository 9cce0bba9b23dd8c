//! Runs the checks once for each mode that the policy uses.
//!
//! A pool in `Warn` or `Audit` asks "what if this were enforced too?". One run cannot answer that
//! for every mode, because routing and fencing for one pool change which others the pod reaches.
//! So there is a run for each mode, strictest first. The run for `Warn` treats the pools in `Warn`
//! and in `Enforce` as enforced, and the run for `Audit` treats them all so. A violation takes the
//! severity of the first run that finds it. Most policies use one mode, and get one run.

use super::checks::fencing::{self, FenceScope};
use super::checks::{self, routing};
use super::context::{Origin, PodContext};
use super::placement::MutatedPlacement;
use super::violation::Violation;
use super::{Finding, Severity, messages};
use crate::policy::{Mode, Policy, ProtectedNodes};

/// How much of mutation a run must play out before it checks the pod.
#[derive(Clone, Copy, PartialEq)]
pub enum PendingMutation {
    /// The pod has not been through the mutating webhook, as with a workload's template.
    All,
    /// The pod was mutated, but without routing for pools in `Audit`, or fencing for those in `Warn`
    /// and `Audit`.
    Withheld,
    /// The pod will not be mutated again, as on an update.
    None,
}

impl PendingMutation {
    /// Whether the run for `mode` must simulate a step of mutation. The webhook performs that step only
    /// for pools in `applied_from` or a stricter mode.
    fn is_due(self, mode: Mode, applied_from: Mode) -> bool {
        self == Self::All || self == Self::Withheld && mode < applied_from
    }
}

/// Everything that is wrong with the pod, most severe first.
pub fn findings(context: &PodContext<'_>, pending: PendingMutation) -> Vec<Finding> {
    findings_where(context, pending, |_, _| true)
}

/// The same, for the violations that `counts` accepts.
pub fn findings_where<'a>(
    context: &PodContext<'a>,
    pending: PendingMutation,
    counts: impl Fn(Mode, &Violation<'a>) -> bool,
) -> Vec<Finding> {
    let (mut found, mut reported) = (Vec::new(), Vec::<Violation<'a>>::new());
    for &mode in context.policy.modes() {
        let mut placement = MutatedPlacement::of(context);
        if pending.is_due(mode, Mode::Warn) {
            routing::route(context, &mut placement, mode);
            found.extend(
                messages::pool_runtime_class(&placement).filter(|new| !found.contains(new)),
            );
        }
        if pending.is_due(mode, Mode::Enforce) {
            // These fences are only a precaution, so withholding them draws no finding.
            fencing::fence_pinned(context, &mut placement, mode);
            let fenced = fencing::fence_all(context, &mut placement, mode, FenceScope::PerPolicy);
            let is_withheld = |target: &ProtectedNodes<'_>| {
                target.protection().mode == mode && mode < Mode::Enforce
            };
            found.extend(messages::would_fence(
                &Vec::from_iter(fenced.into_iter().filter(is_withheld)),
                mode.into(),
            ));
        }
        let mut new = checks::violations(context, &placement, mode);
        new.retain(|violation| {
            placement.work.spend(2 * reported.len())
                && counts(mode, violation)
                && !reported.iter().any(|earlier| earlier.is_like(violation))
        });
        let severity = |violation: &Violation<'_>| {
            let can_wait =
                matches!(context.origin, Origin::Template(_)) && violation.awaits_a_claim();
            Severity::from(if can_wait { mode.min(Mode::Warn) } else { mode })
        };
        found.extend(messages::violations(context, &new, severity));
        reported.extend(new);
    }
    // A node that cannot be looked up counts against every pool, in the same words.
    found.dedup_by(|later, earlier| later.problem == earlier.problem);
    found
}

/// The severity for a pod that cannot be judged, and so might break any rule.
pub fn strictest_severity(policy: &Policy) -> Severity {
    policy.modes().first().copied().unwrap_or_default().into()
}
