//! Validates a workload's pod template, so that its author hears at `kubectl apply` what would
//! otherwise be said only to a controller.

use std::borrow::Cow;

use super::{warn_of_unmet_selectors, with_pod_context};
use crate::admission::checks::fencing::{self, FenceScope};
use crate::admission::checks::{self, routing};
use crate::admission::context::{Context, Origin, PodContext};
use crate::admission::modes::{self, PendingMutation, strictest_severity};
use crate::admission::placement::MutatedPlacement;
use crate::admission::violation::Violation;
use crate::admission::{Finding, Severity, Workload, defaults, messages, patch};
use crate::api::{Pod, WorkloadKind};
use crate::policy::Mode;

/// An update that leaves a bad template alone only draws a warning, so that it can be scaled down.
pub fn written<'a>(context: Context<'a>, workload: &'a Workload<'a>) -> Vec<Finding> {
    let mut found = template(context, workload.kind, &workload.template);
    if found.iter().any(|finding| finding.severity == Severity::Deny) && workload.keeps_its_template
    {
        found
            .iter_mut()
            .filter(|finding| finding.severity == Severity::Deny)
            .for_each(messages::only_warn);
    }
    found
}

/// What each pod that is made from the template would be told.
pub fn template<'a>(context: Context<'a>, kind: WorkloadKind, pod: &'a Pod<'a>) -> Vec<Finding> {
    let origin = Origin::Template(kind);
    if kind == WorkloadKind::DaemonSet {
        // Its controller picks nodes from the template alone, before anything is added to a pod.
        return with_pod_context(context, pod, origin, |context| daemon_set(context));
    }
    let mut pod = Cow::Borrowed(pod);
    let error = defaults::add_runtime_class(context.cluster, &mut pod).err();
    let mut found = with_pod_context(context, &pod, origin, |context| {
        let mut found = modes::findings(context, PendingMutation::All);
        warn_of_unmet_selectors(context, &mut found);
        found
    });
    let severity = strictest_severity(context.policy).min(Severity::Warn);
    found
        .extend(error.map(|error| messages::runtime_class_lookup_failed(origin, &error, severity)));
    found
}

/// The findings, followed by the affinity and tolerations that would mend them, if any would.
fn daemon_set(context: &PodContext<'_>) -> Vec<Finding> {
    let mut found = modes::findings(context, PendingMutation::None);
    let worst = found.iter().map(|finding| finding.severity).max();
    let mode =
        context.policy.modes().iter().copied().find(|mode| Some(Severity::from(*mode)) == worst);
    let mut mended = MutatedPlacement::of(context);
    routing::tolerate_taints(context, &mut mended, mode.unwrap_or(Mode::Enforce));
    routing::add_affinity(context, &mut mended, mode.unwrap_or(Mode::Enforce));
    if let Some(mode) = mode {
        fencing::fence_all(context, &mut mended, mode, FenceScope::Everyone);
        if patch::narrows(&mended)
            && checks::violations(context, &mended, mode).iter().all(Violation::awaits_a_claim)
        {
            found.push(messages::daemon_set_remedy(context, &mended, mode.into()));
        }
    } else {
        found.extend(messages::daemon_set_lacks_tolerations(context, &mended));
    }
    found
}
