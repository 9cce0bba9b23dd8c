//! The validating webhook, with one file for each kind of object that it is sent.

mod binding;
mod custom_workload;
mod operator;
pub(super) mod pod;
pub(super) mod workload;

use binding::BindingSender;

use super::checks::{existing_nodes, input_limits};
use super::context::{Context, Origin, PodContext};
use super::modes::strictest_severity;
use super::{ClusterView, Finding, Reason, Request, RequestObject, Severity, Verdict, messages};
use crate::api::Pod;
use crate::policy::Policy;

/// Judges the object as it will be stored. It trusts nothing that [`super::mutate`] did.
pub fn validate(policy: &Policy, cluster: &ClusterView<'_>, request: &Request<'_>) -> Verdict {
    let context = Context { policy, cluster, namespace: &request.namespace };
    cluster.work.restart();
    let findings = match &request.object {
        _ if policy.exempts(&request.namespace) => Vec::new(),
        RequestObject::NewPod(pod) if request.user.is_kubelet_of(pod) => Vec::new(),
        RequestObject::NewPod(pod) => pod::created(context, &request.user, pod),
        RequestObject::ChangedPod { old, new } => pod::updated(context, &request.user, old, new),
        RequestObject::Workload(workload) => workload::written(context, workload),
        RequestObject::CustomWorkload(workload) => custom_workload::written(context, workload),
        RequestObject::Binding(binding) => binding::created(context, binding, BindingSender::Other),
        RequestObject::Other => Vec::new(),
    };
    // Another replica may have routed the pod by a label that this one has yet to see.
    if !findings.is_empty()
        && policy.pools_per_label().next().is_some()
        && !request.namespace.is_empty()
    {
        cluster.confirm_namespace(&request.namespace);
    }
    Verdict { findings, ..Verdict::default() }
}

/// For the entry that fails open, which judges only what the default pool asks of a pod.
pub fn validate_default_pool(
    policy: &Policy,
    cluster: &ClusterView<'_>,
    request: &Request<'_>,
) -> Verdict {
    let (mut verdict, default) =
        (validate(policy, cluster, request), policy.default_pool().map(|pool| &pool.name));
    verdict.findings.retain(|finding| {
        default.is_some()
            && finding.pool.as_ref() == default
            && finding.reason != Reason::MissingFact
    });
    verdict
}

/// Judges a binding that a trusted scheduler sends. Anything else is judged as by [`validate`].
pub fn validate_scheduler_binding(
    policy: &Policy,
    cluster: &ClusterView<'_>,
    request: &Request<'_>,
) -> Verdict {
    match &request.object {
        RequestObject::Binding(binding) if !policy.exempts(&request.namespace) => {
            let context = Context { policy, cluster, namespace: &request.namespace };
            cluster.work.restart();
            let findings = binding::created(context, binding, BindingSender::TrustedScheduler);
            Verdict { findings, ..Verdict::default() }
        }
        _ => validate(policy, cluster, request),
    }
}

/// Adds a warning if the pod is admitted but no node of its pools can take it.
fn warn_of_unmet_selectors(context: &PodContext<'_>, found: &mut Vec<Finding>) {
    if found.iter().all(|finding| finding.severity != Severity::Deny) {
        let pools = existing_nodes::candidates_that_all_fail(context);
        found.extend(pools.map(|pools| messages::no_node_meets_selectors(context.origin, &pools)));
    }
}

/// Runs `validate`, unless the pod is over a limit. Then that is the only finding.
fn with_pod_context<'a>(
    context: Context<'a>,
    pod: &'a Pod<'a>,
    origin: Origin<'a>,
    validate: impl FnOnce(&mut PodContext<'a>) -> Vec<Finding>,
) -> Vec<Finding> {
    let found = PodContext::new(context, pod, origin).map(|mut context| validate(&mut context));
    let found =
        if context.cluster.work.has_run_out() { Err(input_limits::TOO_MUCH_WORK) } else { found };
    found.unwrap_or_else(|limit| {
        vec![messages::exceeded_limit(origin, limit, strictest_severity(context.policy))]
    })
}
