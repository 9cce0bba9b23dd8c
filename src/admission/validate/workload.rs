//! Validates a workload's pod template, so that its author hears at `kubectl apply` what would
//! otherwise be said only to a controller.

use std::borrow::Cow;

use super::{operator, warn_of_unmet_selectors, with_pod_context};
use crate::admission::checks::fencing::{self, FenceScope};
use crate::admission::checks::{self, routing};
use crate::admission::context::{Context, Origin, PodContext};
use crate::admission::modes::{self, PendingMutation, strictest_severity};
use crate::admission::placement::MutatedPlacement;
use crate::admission::violation::Violation;
use crate::admission::{Finding, Severity, Workload, defaults, messages, patch};
use crate::api::{OperatorChanges, Pod, TemplateSource};
use crate::policy::Mode;

pub fn written<'a>(context: Context<'a>, workload: &'a Workload<'a>) -> Vec<Finding> {
    let judge = |awaits_selector| {
        let source = TemplateSource::of_built_in(workload.kind, awaits_selector);
        applied(context, source, &workload.template, || workload.keeps_its_template)
    };
    let found = judge(false);
    if found.is_empty() || !workload.awaits_selector() { found } else { judge(true) }
}

/// What is said at `kubectl apply`. An update that leaves a bad template alone only draws a warning,
/// so that it can be scaled down. So does a conflict with the RuntimeClass, which breaks no guarantee.
pub fn applied<'a>(
    context: Context<'a>,
    source: TemplateSource<'a>,
    pod: &'a Pod<'a>,
    is_unchanged: impl FnOnce() -> bool,
) -> Vec<Finding> {
    let mut found = template(context, source, pod);
    if found.iter().any(|finding| finding.severity == Severity::Deny) && is_unchanged() {
        found
            .iter_mut()
            .filter(|finding| finding.severity == Severity::Deny)
            .for_each(messages::only_warn);
    }
    let severity = strictest_severity(context.policy).min(Severity::Warn);
    found.extend(defaults::runtime_class_conflict(
        context.cluster,
        pod,
        source.spec_path(),
        severity,
    ));
    found
}

/// What each pod that is made from the template would be told. A denial that an operator's changes
/// might lift is a warning.
pub fn template<'a>(
    context: Context<'a>,
    source: TemplateSource<'a>,
    pod: &'a Pod<'a>,
) -> Vec<Finding> {
    let origin = Origin::Template(source);
    if source.is_daemon_set() {
        // Its controller picks nodes from the template alone, before anything is added to a pod.
        return with_pod_context(context, pod, origin, |context| daemon_set(context));
    }
    let mut pod = Cow::Borrowed(pod);
    let error = defaults::add_runtime_class(context.cluster, &mut pod).err();
    let changes = source.operator_changes();
    let mut is_in_doubt = changes == Some(OperatorChanges::Anything);
    let mut found = with_pod_context(context, &pod, origin, |context| {
        let mut found = modes::findings(context, PendingMutation::All);
        warn_of_unmet_selectors(context, &mut found);
        if !is_in_doubt && found.iter().any(|finding| finding.severity == Severity::Deny) {
            is_in_doubt =
                changes.is_some_and(|changes| operator::may_be_admitted(context, changes));
        }
        found
    });
    // The steps that ran out were shared with other templates, and each pod will have its own.
    if is_in_doubt || changes.is_some() && context.cluster.work.has_run_out() {
        found.iter_mut().for_each(operator::leave_to_the_pod);
    }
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
        found.extend(
            messages::daemon_set_lacks_tolerations(context, &mended)
                .or_else(|| messages::daemon_set_misses_nodes(context)),
        );
    }
    found
}
