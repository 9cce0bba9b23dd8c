//! The validating webhook, with one file for each kind of object that it is sent.

mod binding;
pub(super) mod pod;
pub(super) mod workload;

use super::context::{Context, Origin, PodContext};
use super::modes::strictest_severity;
use super::{ClusterView, Finding, Request, RequestObject, Verdict, messages};
use crate::api::Pod;
use crate::policy::Policy;

/// Judges the object as it will be stored. It trusts nothing that [`super::mutate`] did.
pub fn validate(policy: &Policy, cluster: &ClusterView<'_>, request: &Request<'_>) -> Verdict {
    let context = Context { policy, cluster, namespace: &request.namespace };
    let findings = match &request.object {
        _ if policy.exempts(&request.namespace) => Vec::new(),
        RequestObject::NewPod(pod) if request.user.is_kubelet_of(pod) => Vec::new(),
        RequestObject::NewPod(pod) => pod::created(context, &request.user, pod),
        RequestObject::ChangedPod { old, new } => pod::updated(context, &request.user, old, new),
        RequestObject::Workload(workload) => workload::written(context, workload),
        RequestObject::Binding(binding) => {
            binding::created(context, binding).unwrap_or_else(|error| {
                vec![messages::binding_lookup_failed(&error, strictest_severity(policy))]
            })
        }
        RequestObject::Other => Vec::new(),
    };
    Verdict { findings, ..Verdict::default() }
}

/// Runs `validate`, unless the pod is over a size limit. Then that is the only finding.
fn with_pod_context<'a>(
    context: Context<'a>,
    pod: &'a Pod<'a>,
    origin: Origin<'a>,
    validate: impl FnOnce(&PodContext<'a>) -> Vec<Finding>,
) -> Vec<Finding> {
    match PodContext::new(context, pod, origin) {
        Ok(context) => validate(&context),
        Err(exceeded_limit) => {
            vec![messages::exceeded_limit(
                origin,
                exceeded_limit,
                strictest_severity(context.policy),
            )]
        }
    }
}
