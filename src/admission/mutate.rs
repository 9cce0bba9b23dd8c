//! The mutating webhook: the tolerations and node affinity that a new pod gets.

use super::checks::fencing::{self, FenceScope};
use super::checks::{confinement, routing};
use super::context::{Context, Origin, PodContext};
use super::modes::{self, PendingMutation};
use super::placement::{MutatedPlacement, NodePin};
use super::{ClusterView, Request, RequestObject, Verdict, messages, patch};
use crate::policy::{Mode, Policy};

/// Routes and fences a new pod. It denies only when a route cannot be decided, since another
/// webhook may still mend anything else.
pub fn mutate(policy: &Policy, cluster: &ClusterView<'_>, request: &Request<'_>) -> Verdict {
    let RequestObject::NewPod(pod) = &request.object else { return Verdict::default() };
    if policy.exempts(&request.namespace) || request.user.is_kubelet_of(pod) {
        return Verdict::default();
    }
    let context = Context { policy, cluster, namespace: &request.namespace };
    let Ok(context) = PodContext::new(context, pod, Origin::Pod(&request.user)) else {
        return Verdict::default();
    };
    if !confinement::check_routes(&context, Mode::Enforce).is_empty() {
        return Verdict {
            findings: modes::findings(&context, PendingMutation::All),
            ..Verdict::default()
        };
    }
    route_and_fence(&context)
}

/// What mutation adds to the pod, leaving aside any route that cannot be decided.
pub(super) fn route_and_fence(context: &PodContext<'_>) -> Verdict {
    let pod = context.pod;
    let mut placement = MutatedPlacement::of(context);
    if context.is_daemon_set() {
        // Its controller pins each pod to a node.
        placement.pin = Some(NodePin::ByAffinity(Vec::new()));
    }
    routing::route(context, &mut placement, Mode::Enforce);
    let routed_by_patch = patch::adds_anything(&pod.spec, &placement);
    let fenced = fencing::fence_all(context, &mut placement, Mode::Enforce, FenceScope::Blameless);
    let audited = context.pools.iter().filter(|pool| pool.protection.mode == Mode::Audit);
    Verdict {
        patch: patch::between(&pod.spec, &placement),
        routed: context
            .routing_pools(Mode::Enforce)
            .filter(|_| routed_by_patch)
            .map(|pool| pool.name.clone())
            .collect(),
        fenced: fenced.into_iter().map(|target| target.name().to_owned()).collect(),
        findings: audited.map(|pool| messages::would_route(pool)).collect(),
    }
}
