//! The mutating webhook: the tolerations and node affinity that a new pod gets.

use super::checks::fencing::{self, FenceScope};
use super::checks::{confinement, routing};
use super::context::{Context, Origin, PodContext};
use super::modes::{self, PendingMutation};
use super::placement::{MutatedPlacement, NodePin};
use super::{
    ClusterView, Reason, Request, RequestObject, UserInfo, Verdict, admitted_for, messages, patch,
};
use crate::api::Pod;
use crate::policy::{Mode, Policy};

/// Routes and fences a new pod. It denies only when a route cannot be decided, since another
/// webhook may still mend anything else.
pub fn mutate(policy: &Policy, cluster: &ClusterView<'_>, request: &Request<'_>) -> Verdict {
    judge(policy, cluster, request, created)
}

/// For the entry that fails open. A pod that cannot be routed passes, as it would if no replica answered.
pub fn mutate_or_pass(
    policy: &Policy,
    cluster: &ClusterView<'_>,
    request: &Request<'_>,
) -> Verdict {
    let mut verdict = mutate(policy, cluster, request);
    verdict.findings.retain(|finding| finding.reason != Reason::MissingFact);
    verdict
}

/// Writes only the record of whom the pod is admitted for. A `users` or `groups` rule must work
/// while facts cannot be looked up, so this denies nothing. It then writes nothing either, since a
/// pod with a record is sent on to validation.
pub fn record_user(policy: &Policy, cluster: &ClusterView<'_>, request: &Request<'_>) -> Verdict {
    judge(policy, cluster, request, recorded)
}

fn judge(
    policy: &Policy,
    cluster: &ClusterView<'_>,
    request: &Request<'_>,
    judge_new_pod: fn(&PodContext<'_>) -> Option<Verdict>,
) -> Verdict {
    let context = Context { policy, cluster, namespace: &request.namespace };
    cluster.work.restart();
    let verdict = match &request.object {
        _ if policy.exempts(&request.namespace) => None,
        RequestObject::NewPod(pod) if request.user.is_kubelet_of(pod) => None,
        RequestObject::NewPod(pod) => PodContext::new(context, pod, Origin::Pod(&request.user))
            .ok()
            .and_then(|context| judge_new_pod(&context)),
        RequestObject::ChangedPod { old, new } => updated(context, &request.user, old, new),
        RequestObject::Workload(_)
        | RequestObject::CustomWorkload(_)
        | RequestObject::Binding(_)
        | RequestObject::Other => None,
    };
    // A pod that is over a limit gets no patch, and validation says why.
    verdict.filter(|_| !cluster.work.has_run_out()).unwrap_or_default()
}

fn recorded(context: &PodContext<'_>) -> Option<Verdict> {
    let findings = modes::findings(context, PendingMutation::None);
    if findings.iter().any(|finding| finding.reason == Reason::MissingFact) {
        return None;
    }
    let record = admitted_for::needed(context, &MutatedPlacement::of(context))?;
    let mut verdict = Verdict::default();
    verdict.patch.admitted_for(&context.pod.metadata, Some(&record));
    Some(verdict)
}

fn created(context: &PodContext<'_>) -> Option<Verdict> {
    if context.shared().lacks_a_label() {
        context.cluster.confirm_namespace(context.namespace);
    }
    if !confinement::check_routes(context, Mode::Enforce).is_empty() {
        let findings = modes::findings(context, PendingMutation::All);
        return Some(Verdict { findings, ..Verdict::default() });
    }
    let (mut verdict, placement) = route_and_fence(context);
    // This also drops the annotation from a copy of someone else's pod, as in a restore.
    let record = admitted_for::needed(context, &placement);
    verdict.patch.admitted_for(&context.pod.metadata, record.as_deref());
    Some(verdict)
}

/// An update's placement is never patched. It only gets the record of who let the pod in.
fn updated<'a>(
    context: Context<'a>,
    user: &'a UserInfo<'a>,
    old: &Pod<'_>,
    new: &'a Pod<'a>,
) -> Option<Verdict> {
    let context = PodContext::new(context, new, Origin::Update(user)).ok()?;
    let record = admitted_for::needed_by_update(&context, old)?;
    let mut verdict = Verdict::default();
    verdict.patch.admitted_for(&new.metadata, Some(&record));
    Some(verdict)
}

/// What mutation adds to the pod's spec, leaving aside any route that cannot be decided.
pub(super) fn route_and_fence<'a>(context: &PodContext<'a>) -> (Verdict, MutatedPlacement<'a>) {
    let spec = &context.pod.spec;
    let routed_in = |mode| {
        let mut placement = MutatedPlacement::of(context);
        if context.is_daemon_set() {
            // Its controller pins each pod to a node, which is not known here.
            placement.pin = Some(NodePin::ByAffinity(Vec::new()));
        }
        (routing::route(context, &mut placement, mode), placement)
    };
    let (mut routed, mut placement) = routed_in(Mode::Enforce);
    if !patch::adds_anything(spec, &placement) {
        routed.clear();
    }
    let fenced = match placement.pin {
        None => fencing::fence_all(context, &mut placement, Mode::Enforce, FenceScope::PerPolicy),
        Some(_) => fencing::fence_pinned(context, &mut placement, Mode::Enforce),
    };
    let has_audited_pool = context
        .pools
        .iter()
        .copied()
        .chain(context.policy.default_pool())
        .any(|pool| pool.protection.mode == Mode::Audit);
    let would_route = if has_audited_pool { routed_in(Mode::Audit).0 } else { Vec::new() };
    let audited = would_route.into_iter().filter(|pool| pool.protection.mode == Mode::Audit);
    let verdict = Verdict {
        patch: patch::between(spec, &placement),
        routed: routed.into_iter().map(|pool| pool.name.clone()).collect(),
        fenced: fenced.into_iter().map(|target| target.name().to_owned()).collect(),
        findings: audited
            .map(messages::would_route)
            .chain(messages::pool_runtime_class(&placement))
            .collect(),
    };
    (verdict, placement)
}
