//! Applies the rules to each kind of request, in each mode that the policy uses.
//!
//! A milder mode asks what would happen if it were enforced too. So the rules run once for each
//! mode, strictest first, and a violation takes the severity of the first run that finds it.

use std::borrow::Cow;

use super::checks::fencing::{self, Whom};
use super::checks::{binding, confinement, routing, trespass};
use super::cluster_view::{Cause, Fact, Gap, ObjectName};
use super::context::{Case, Form, Setting};
use super::placement::{Draft, Pin};
use super::violation::Violation;
use super::{
    Binding, Caller, Facts, Objection, Request, Severity, Subject, Verdict, Workload, WorkloadKind,
    defaults, messages, patch,
};
use crate::api::Pod;
use crate::policy::{Mode, Policy};

/// Routes and fences a new pod. It denies only when a route cannot be decided, since another
/// webhook may still mend anything else.
pub fn mutate(policy: &Policy, facts: &Facts<'_>, request: &Request<'_>) -> Verdict {
    let Subject::NewPod(pod) = &request.subject else { return Verdict::default() };
    if policy.exempts(&request.namespace) || request.caller.is_kubelet_of(pod) {
        return Verdict::default();
    }
    let setting = Setting { policy, facts, namespace: &request.namespace };
    let Ok(case) = Case::new(setting, pod, Form::Pod(&request.caller)) else {
        return Verdict::default();
    };
    if !confinement::check_routes(&case, Mode::Enforce).is_empty() {
        return Verdict {
            objections: objections(&case, Amendments::All, |_, _| true),
            ..Verdict::default()
        };
    }
    amend(&case)
}

/// What mutation adds to the pod, leaving aside any route that cannot be decided.
pub(super) fn amend(case: &Case<'_>) -> Verdict {
    let pod = case.pod;
    let mut draft = Draft::of(case);
    if case.is_daemon_set() {
        // Its controller pins each pod to a node.
        draft.pin = Some(Pin::ByAffinity(Vec::new()));
    }
    routing::route(case, &mut draft, Mode::Enforce);
    let routed_by_patch = patch::adds_anything(&pod.spec, &draft);
    let fenced = fencing::fence_all(case, &mut draft, Mode::Enforce, Whom::TheBlameless);
    let audited = case.pools.iter().filter(|pool| pool.guard.mode == Mode::Audit);
    Verdict {
        patch: patch::between(&pod.spec, &draft),
        routed: case
            .routing_pools(Mode::Enforce)
            .filter(|_| routed_by_patch)
            .map(|pool| pool.name.clone())
            .collect(),
        fenced: fenced.into_iter().map(|area| area.name().to_owned()).collect(),
        objections: audited.map(|pool| messages::would_route(pool)).collect(),
    }
}

/// Judges the object as it will be stored. It trusts nothing that [`mutate`] did.
pub fn validate(policy: &Policy, facts: &Facts<'_>, request: &Request<'_>) -> Verdict {
    let setting = Setting { policy, facts, namespace: &request.namespace };
    let objections = match &request.subject {
        _ if policy.exempts(&request.namespace) => Vec::new(),
        Subject::NewPod(pod) if request.caller.is_kubelet_of(pod) => Vec::new(),
        Subject::NewPod(pod) => new_pod(setting, &request.caller, pod),
        Subject::ChangedPod { old, new } => changed_pod(setting, &request.caller, old, new),
        Subject::Workload(workload) => self::workload(setting, workload),
        Subject::Binding(binding) => self::binding(setting, binding)
            .unwrap_or_else(|gap| vec![messages::binding_gap(&gap, strictest(policy))]),
        Subject::Other => Vec::new(),
    };
    Verdict { objections, ..Verdict::default() }
}

/// What mutation has yet to do to the pod.
#[derive(Clone, Copy, PartialEq)]
enum Amendments {
    /// It has not been created.
    All,
    /// It has been mutated, less what the milder modes hold back.
    Withheld,
    /// It cannot be changed.
    None,
}

pub(super) fn new_pod<'a>(
    setting: Setting<'a>,
    caller: &'a Caller<'a>,
    pod: &'a Pod<'a>,
) -> Vec<Objection> {
    with_case(setting, pod, Form::Pod(caller), |case| {
        objections(case, Amendments::Withheld, |_, _| true)
    })
}

fn changed_pod<'a>(
    setting: Setting<'a>,
    caller: &'a Caller<'a>,
    old: &'a Pod<'a>,
    new: &'a Pod<'a>,
) -> Vec<Objection> {
    if old.spec == new.spec && old.labels() == new.labels() {
        return Vec::new();
    }
    let before = Case::new(setting, old, Form::Pod(caller));
    if before.is_err() && old.spec == new.spec {
        return Vec::new();
    }
    let mut found = with_case(setting, new, Form::Pod(caller), |case| {
        let modes = setting.policy.modes().iter().copied();
        let old_violations: Vec<_> = (before.iter())
            .flat_map(|before| {
                modes
                    .clone()
                    .map(move |level| (level, violations(before, &Draft::of(before), level)))
            })
            .collect();
        objections(case, Amendments::None, |level, violation| {
            let mut earlier = old_violations
                .iter()
                .filter(|(mode, _)| *mode == level)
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

fn workload<'a>(setting: Setting<'a>, workload: &'a Workload<'a>) -> Vec<Objection> {
    let mut found = template(setting, workload.kind, &workload.pod);
    if found.iter().any(|objection| objection.severity == Severity::Deny)
        && workload.keeps_its_template
    {
        found
            .iter_mut()
            .filter(|objection| objection.severity == Severity::Deny)
            .for_each(messages::only_warn);
    }
    found
}

pub(super) fn template<'a>(
    setting: Setting<'a>,
    kind: WorkloadKind,
    pod: &'a Pod<'a>,
) -> Vec<Objection> {
    let form = Form::Template(kind);
    if kind == WorkloadKind::DaemonSet {
        // Its controller picks nodes from the template alone, before anything is added to a pod.
        return with_case(setting, pod, form, daemon_set);
    }
    let mut pod = Cow::Borrowed(pod);
    let gap = defaults::add_runtime_class(setting.facts, &mut pod).err();
    let mut found =
        with_case(setting, &pod, form, |case| objections(case, Amendments::All, |_, _| true));
    let severity = strictest(setting.policy).min(Severity::Warn);
    found.extend(gap.map(|gap| messages::runtime_class_gap(form, &gap, severity)));
    found
}

fn daemon_set(case: &Case<'_>) -> Vec<Objection> {
    let mut found = objections(case, Amendments::None, |_, _| true);
    let worst = found.iter().map(|objection| objection.severity).max();
    let level =
        case.policy.modes().iter().copied().find(|mode| Some(Severity::from(*mode)) == worst);
    let mut mended = Draft::of(case);
    routing::steer(case, &mut mended, level.unwrap_or(Mode::Enforce));
    if let Some(level) = level {
        fencing::fence_all(case, &mut mended, level, Whom::Everyone);
        if patch::narrows(&mended)
            && violations(case, &mended, level).iter().all(Violation::awaits_a_claim)
        {
            found.push(messages::daemon_set_remedy(case, &mended, level.into()));
        }
    } else {
        found.extend(messages::daemon_set_lacks_tolerations(case, &mended));
    }
    found
}

fn binding<'a>(setting: Setting<'a>, binding: &'a Binding<'a>) -> Result<Vec<Objection>, Gap> {
    let name = ObjectName::within(setting.namespace, binding.pod());
    let (json, node) = (setting.facts.pod_json(name.clone()), setting.facts.node(binding.node()));
    let pod: Pod<'_> = serde_json::from_str(json?)
        .map_err(|_| Gap { fact: Fact::Pod(name), cause: Cause::NoAnswer })?;
    let node = node?;
    Ok(with_case(setting, &pod, Form::Binding(binding.node()), |case| {
        let draft = Draft::of(case);
        let Some((mode, misfit)) = binding::check(case, &draft, node) else { return Vec::new() };
        // The pool that it would enter or leave is the better explanation, where there is one.
        let found = objections(case, Amendments::None, |_, _| true);
        if found.is_empty() { vec![messages::violation(case, &misfit, mode.into())] } else { found }
    }))
}

fn with_case<'a>(
    setting: Setting<'a>,
    pod: &'a Pod<'a>,
    form: Form<'a>,
    validate: impl FnOnce(&Case<'a>) -> Vec<Objection>,
) -> Vec<Objection> {
    match Case::new(setting, pod, form) {
        Ok(case) => validate(&case),
        Err(oversize) => vec![messages::oversize(form, oversize, strictest(setting.policy))],
    }
}

fn objections<'a>(
    case: &Case<'a>,
    amendments: Amendments,
    counts: impl Fn(Mode, &Violation<'a>) -> bool,
) -> Vec<Objection> {
    let (mut found, mut reported) = (Vec::new(), Vec::<Violation<'a>>::new());
    for &level in case.policy.modes() {
        let mut draft = Draft::of(case);
        let is_due = |applied_from| {
            amendments == Amendments::All
                || amendments == Amendments::Withheld && level < applied_from
        };
        if is_due(Mode::Warn) {
            routing::route(case, &mut draft, level);
        }
        if is_due(Mode::Enforce) {
            let fenced = fencing::fence_all(case, &mut draft, level, Whom::TheBlameless);
            let withheld = fenced
                .into_iter()
                .filter(|area| area.guard().mode == level && level < Mode::Enforce);
            found.extend(withheld.map(|area| messages::would_fence(area, level.into())));
        }
        for violation in violations(case, &draft, level) {
            if counts(level, &violation)
                && !reported.iter().any(|earlier| earlier.is_like(&violation))
            {
                let can_wait = matches!(case.form, Form::Template(_)) && violation.awaits_a_claim();
                let severity = Severity::from(if can_wait { level.min(Mode::Warn) } else { level });
                found.push(messages::violation(case, &violation, severity));
                reported.push(violation);
            }
        }
    }
    // A node that cannot be looked up counts against every area, in the same words.
    found.dedup_by(|later, earlier| later.problem == earlier.problem);
    found
}

pub(super) fn violations<'a>(
    case: &Case<'a>,
    draft: &Draft<'a>,
    level: Mode,
) -> Vec<Violation<'a>> {
    let mut found = confinement::check_routes(case, level);
    found.extend(trespass::check(case, draft, level));
    found.extend(confinement::check(case, draft, level));
    found
}

/// For a pod that cannot be judged, and so might break any rule.
pub(super) fn strictest(policy: &Policy) -> Severity {
    policy.modes().first().copied().unwrap_or_default().into()
}
