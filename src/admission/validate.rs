//! Applies the rules to each kind of request, in each mode that the policy uses.
//!
//! A milder mode asks what would happen if it were enforced too. So the rules run once for each
//! mode, strictest first, and a violation takes the severity of the first run that finds it.

use std::borrow::Cow;

use super::checks::fencing::{self, FenceScope};
use super::checks::{binding, confinement, routing, trespass};
use super::cluster_view::{Lookup, LookupError, LookupFailure};
use super::context::{Context, Origin, PodContext};
use super::placement::{MutatedPlacement, NodePin};
use super::violation::Violation;
use super::{
    Binding, ClusterView, Finding, Request, RequestObject, Severity, UserInfo, Verdict, Workload,
    WorkloadKind, defaults, messages, patch,
};
use crate::api::{ObjectName, Pod};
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
            findings: findings(&context, PendingMutation::All, |_, _| true),
            ..Verdict::default()
        };
    }
    amend(&context)
}

/// What mutation adds to the pod, leaving aside any route that cannot be decided.
pub(super) fn amend(context: &PodContext<'_>) -> Verdict {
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

/// Judges the object as it will be stored. It trusts nothing that [`mutate`] did.
pub fn validate(policy: &Policy, cluster: &ClusterView<'_>, request: &Request<'_>) -> Verdict {
    let context = Context { policy, cluster, namespace: &request.namespace };
    let findings = match &request.object {
        _ if policy.exempts(&request.namespace) => Vec::new(),
        RequestObject::NewPod(pod) if request.user.is_kubelet_of(pod) => Vec::new(),
        RequestObject::NewPod(pod) => new_pod(context, &request.user, pod),
        RequestObject::ChangedPod { old, new } => changed_pod(context, &request.user, old, new),
        RequestObject::Workload(workload) => self::workload(context, workload),
        RequestObject::Binding(binding) => {
            self::binding(context, binding).unwrap_or_else(|error| {
                vec![messages::binding_lookup_failed(&error, strictest(policy))]
            })
        }
        RequestObject::Other => Vec::new(),
    };
    Verdict { findings, ..Verdict::default() }
}

/// What mutation has yet to do to the pod.
#[derive(Clone, Copy, PartialEq)]
enum PendingMutation {
    /// It has not been created.
    All,
    /// It has been mutated, less what the milder modes hold back.
    Withheld,
    /// It cannot be changed.
    None,
}

pub(super) fn new_pod<'a>(
    context: Context<'a>,
    user: &'a UserInfo<'a>,
    pod: &'a Pod<'a>,
) -> Vec<Finding> {
    with_case(context, pod, Origin::Pod(user), |context| {
        findings(context, PendingMutation::Withheld, |_, _| true)
    })
}

fn changed_pod<'a>(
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
    let mut found = with_case(context, new, Origin::Pod(user), |context| {
        let modes = context.policy.modes().iter().copied();
        let old_violations: Vec<_> = (before.iter())
            .flat_map(|before| {
                modes.clone().map(move |mode| {
                    (mode, violations(before, &MutatedPlacement::of(before), mode))
                })
            })
            .collect();
        findings(context, PendingMutation::None, |mode, violation| {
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

fn workload<'a>(context: Context<'a>, workload: &'a Workload<'a>) -> Vec<Finding> {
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

pub(super) fn template<'a>(
    context: Context<'a>,
    kind: WorkloadKind,
    pod: &'a Pod<'a>,
) -> Vec<Finding> {
    let origin = Origin::Template(kind);
    if kind == WorkloadKind::DaemonSet {
        // Its controller picks nodes from the template alone, before anything is added to a pod.
        return with_case(context, pod, origin, daemon_set);
    }
    let mut pod = Cow::Borrowed(pod);
    let error = defaults::add_runtime_class(context.cluster, &mut pod).err();
    let mut found = with_case(context, &pod, origin, |context| {
        findings(context, PendingMutation::All, |_, _| true)
    });
    let severity = strictest(context.policy).min(Severity::Warn);
    found
        .extend(error.map(|error| messages::runtime_class_lookup_failed(origin, &error, severity)));
    found
}

fn daemon_set(context: &PodContext<'_>) -> Vec<Finding> {
    let mut found = findings(context, PendingMutation::None, |_, _| true);
    let worst = found.iter().map(|finding| finding.severity).max();
    let mode =
        context.policy.modes().iter().copied().find(|mode| Some(Severity::from(*mode)) == worst);
    let mut mended = MutatedPlacement::of(context);
    routing::steer(context, &mut mended, mode.unwrap_or(Mode::Enforce));
    if let Some(mode) = mode {
        fencing::fence_all(context, &mut mended, mode, FenceScope::Everyone);
        if patch::narrows(&mended)
            && violations(context, &mended, mode).iter().all(Violation::awaits_a_claim)
        {
            found.push(messages::daemon_set_remedy(context, &mended, mode.into()));
        }
    } else {
        found.extend(messages::daemon_set_lacks_tolerations(context, &mended));
    }
    found
}

fn binding<'a>(
    context: Context<'a>,
    binding: &'a Binding<'a>,
) -> Result<Vec<Finding>, LookupError> {
    let name = ObjectName::within(context.namespace, binding.pod());
    let (json, node) =
        (context.cluster.pod_json(name.clone()), context.cluster.node(binding.node()));
    let pod: Pod<'_> = serde_json::from_str(json?)
        .map_err(|_| LookupError { lookup: Lookup::Pod(name), cause: LookupFailure::NoAnswer })?;
    let node = node?;
    Ok(with_case(context, &pod, Origin::Binding(binding.node()), |context| {
        let placement = MutatedPlacement::of(context);
        let Some((mode, failure)) = binding::check(context, &placement, node) else {
            return Vec::new();
        };
        // The pool that it would enter or leave is the better explanation, where there is one.
        let found = findings(context, PendingMutation::None, |_, _| true);
        if found.is_empty() {
            vec![messages::violation(context, &failure, mode.into())]
        } else {
            found
        }
    }))
}

fn with_case<'a>(
    context: Context<'a>,
    pod: &'a Pod<'a>,
    origin: Origin<'a>,
    validate: impl FnOnce(&PodContext<'a>) -> Vec<Finding>,
) -> Vec<Finding> {
    match PodContext::new(context, pod, origin) {
        Ok(context) => validate(&context),
        Err(exceeded_limit) => {
            vec![messages::exceeded_limit(origin, exceeded_limit, strictest(context.policy))]
        }
    }
}

fn findings<'a>(
    context: &PodContext<'a>,
    pending: PendingMutation,
    counts: impl Fn(Mode, &Violation<'a>) -> bool,
) -> Vec<Finding> {
    let (mut found, mut reported) = (Vec::new(), Vec::<Violation<'a>>::new());
    for &mode in context.policy.modes() {
        let mut placement = MutatedPlacement::of(context);
        let is_due = |applied_from| {
            pending == PendingMutation::All
                || pending == PendingMutation::Withheld && mode < applied_from
        };
        if is_due(Mode::Warn) {
            routing::route(context, &mut placement, mode);
        }
        if is_due(Mode::Enforce) {
            let fenced = fencing::fence_all(context, &mut placement, mode, FenceScope::Blameless);
            let withheld = fenced
                .into_iter()
                .filter(|target| target.protection().mode == mode && mode < Mode::Enforce);
            found.extend(withheld.map(|target| messages::would_fence(target, mode.into())));
        }
        for violation in violations(context, &placement, mode) {
            if counts(mode, &violation)
                && !reported.iter().any(|earlier| earlier.is_like(&violation))
            {
                let can_wait =
                    matches!(context.origin, Origin::Template(_)) && violation.awaits_a_claim();
                let severity = Severity::from(if can_wait { mode.min(Mode::Warn) } else { mode });
                found.push(messages::violation(context, &violation, severity));
                reported.push(violation);
            }
        }
    }
    // A node that cannot be looked up counts against every area, in the same words.
    found.dedup_by(|later, earlier| later.problem == earlier.problem);
    found
}

pub(super) fn violations<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    mode: Mode,
) -> Vec<Violation<'a>> {
    let mut found = confinement::check_routes(context, mode);
    found.extend(trespass::check(context, placement, mode));
    found.extend(confinement::check(context, placement, mode));
    found
}

/// For a pod that cannot be judged, and so might break any rule.
pub(super) fn strictest(policy: &Policy) -> Severity {
    policy.modes().first().copied().unwrap_or_default().into()
}
