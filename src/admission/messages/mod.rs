//! Puts violations into words: which field, which pool, and what to do. Tenants read these, so they
//! never quote a pool's rules.

mod trespass;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::json;

use super::checks::candidates::CandidatePool;
use super::checks::input_limits::ExceededLimit;
use super::checks::runtime_class::PoolRuntimeClass;
use super::cluster_view::{Lookup, LookupError, LookupFailure};
use super::context::{Origin, PodContext};
use super::placement::MutatedPlacement;
use super::violation::{ConfinementGap, Violation};
use super::{Finding, Reason, Severity, patch};
use crate::api::{ADMITTED_FOR_ANNOTATION, Node, NodeAffinity};
use crate::policy::{Pool, ProtectedNodes};

const MAX_ITEMS_SHOWN: usize = 4;
/// A pool may list thousands of hostnames.
const MAX_SELECTOR_BYTES_SHOWN: usize = 300;

/// What is wrong, and what to do.
type Sentences = (String, String);

/// One finding for each violation, except that trespasses with one cause share one.
pub fn violations(
    context: &PodContext<'_>,
    violations: &[Violation<'_>],
    severity_of: impl Fn(&Violation<'_>) -> Severity,
) -> Vec<Finding> {
    let mut groups = IndexMap::<_, Vec<&Violation<'_>>>::new();
    for (position, violation) in violations.iter().enumerate() {
        let cause = violation.as_trespass().map(trespass::SharedCause::of).ok_or(position);
        groups.entry(cause).or_default().push(violation);
    }
    let finding = |group: &Vec<&Violation<'_>>| {
        let first = *group.first()?;
        let worded = |sentences| denial(severity_of(first), first.target(), sentences);
        let finding = match first {
            Violation::Trespass(_) => {
                let trespasses: Vec<_> =
                    group.iter().filter_map(|violation| violation.as_trespass()).collect();
                let (sentences, note) = trespass::describe(context, &trespasses)?;
                let other_pools =
                    trespasses.iter().skip(1).map(|other| other.target.name().to_owned()).collect();
                Finding { other_pools, note, ..worded(sentences) }
            }
            Violation::Unconfined(pools, escape) => worded(unconfined(context, pools, escape)),
            Violation::UndecidedRoute(pool, error) => worded((
                format!(
                    "Whether this pod belongs in pool \"{}\" depends on {}.",
                    pool.name,
                    missing(error)
                ),
                lookup_advice(error),
            )),
        };
        Some(Finding { reason: first.reason(), ..finding })
    };
    groups.values().filter_map(finding).collect()
}

pub fn exceeded_limit(
    origin: Origin<'_>,
    ExceededLimit { field, unit, limit }: ExceededLimit,
    severity: Severity,
) -> Finding {
    let problem =
        format!("{}.{field} is over poolguard's limit of {limit} {unit}.", spec_path(origin));
    denial(severity, None, (problem, "Use fewer.".into()))
}

pub fn binding_lookup_failed(error: &LookupError, severity: Severity) -> Finding {
    let problem = format!("Whether this binding is safe depends on {}.", missing(error));
    Finding {
        reason: Reason::MissingFact,
        ..denial(severity, None, (problem, lookup_advice(error)))
    }
}

pub fn runtime_class_lookup_failed(
    origin: Origin<'_>,
    error: &LookupError,
    severity: Severity,
) -> Finding {
    let problem = format!(
        "{}.runtimeClassName names {}, so its tolerations were not checked.",
        spec_path(origin),
        missing(error)
    );
    Finding {
        reason: Reason::MissingFact,
        ..finding(severity, None, (problem, lookup_advice(error)))
    }
}

/// What is wrong with the class that the pod's pool gives it, or unknown to a command.
pub fn pool_runtime_class(placement: &MutatedPlacement<'_>) -> Option<Finding> {
    let given @ PoolRuntimeClass { pool, name, class, .. } = placement.runtime_class.as_ref()?;
    let (severity, target) =
        (Severity::from(pool.protection.mode), Some(ProtectedNodes::Pool(pool)));
    let start = format!("Pool \"{}\" gives this pod", pool.name);
    let fix = "Ask a cluster admin to create it, or to correct the pool's runtimeClassName.";
    match class {
        Err(error) if error.cause == LookupFailure::NotGiven => {
            let problem = format!(
                "{start} {}, so its selector and tolerations were not checked.",
                missing(error)
            );
            Some(Finding {
                reason: Reason::MissingFact,
                ..finding(severity.min(Severity::Warn), target, (problem, lookup_advice(error)))
            })
        }
        _ if given.is_usable() => None,
        Err(error) => {
            Some(denial(severity, target, (format!("{start} {}.", missing(error)), fix.into())))
        }
        Ok(_) => {
            let problem = format!(
                "{start} RuntimeClass \"{name}\", whose nodeSelector conflicts with the pod's selectors or the pool's labels."
            );
            Some(denial(
                severity,
                target,
                (
                    problem,
                    "Remove the selector that conflicts, or ask a cluster admin to mend the class."
                        .into(),
                ),
            ))
        }
    }
}

pub fn would_route(pool: &Pool) -> Finding {
    let problem = format!("Would be routed to pool \"{}\".", pool.name);
    finding(Severity::Audit, Some(ProtectedNodes::Pool(pool)), (problem, String::new()))
}

/// `None` for no targets.
pub fn would_fence(targets: &[ProtectedNodes<'_>], severity: Severity) -> Option<Finding> {
    let (first, others) = targets.split_first()?;
    let problem = format!(
        "Would be fenced: this pod can land on {}, and would get node affinity away from them.",
        trespass::nodes_of(targets.iter().copied())
    );
    let fix = "If it needs those nodes, ask a cluster admin to allow it.";
    let other_pools = others.iter().map(|other| other.name().to_owned()).collect();
    Some(Finding { other_pools, ..finding(severity, Some(*first), (problem, fix.into())) })
}

pub fn no_node_meets_selectors(origin: Origin<'_>, pools: &[CandidatePool<'_>]) -> Finding {
    let spec = spec_path(origin);
    let names =
        prose_list(pools.iter().map(|candidate| format!("pool \"{}\"", candidate.pool.name)), "or");
    let problem = format!(
        "No node of {names}, where this pod must run, meets {spec}.nodeSelector and {spec}.affinity."
    );
    let fix = "Change them, or it stays Pending until such a node joins.";
    let first = pools.first().map(|candidate| ProtectedNodes::Pool(candidate.pool));
    finding(Severity::Warn, first, (problem, fix.into()))
}

/// It is denied in every mode, since a later policy would trust it.
pub fn forged_record() -> Finding {
    let problem = format!(
        "metadata.annotations sets or changes {ADMITTED_FOR_ANNOTATION}, which only poolguard may write."
    );
    denial(Severity::Deny, None, (problem, "Leave that annotation as it is.".into()))
}

/// Points at the gate, for an update that hands the pod to the scheduler.
pub fn blame_gate(finding: &mut Finding) {
    finding
        .problem
        .insert_str(0, "Removing the last of spec.schedulingGates has the pod judged anew. ");
    finding.fix = "Create the pod again, so that it is routed by today's policy.".into();
}

/// Softens a denial, for an update that leaves a workload's template alone.
pub fn only_warn(finding: &mut Finding) {
    finding.severity = Severity::Warn;
    finding.problem.insert_str(0, "New pods will be denied: ");
}

/// Points at the labels, for an update that changes nothing else.
pub fn blame_labels(finding: &mut Finding) {
    finding.problem.insert_str(0, "This change to metadata.labels changes the pod's pools. ");
    finding.fix = "Keep the labels that route this pod, or replace it.".into();
}

/// The affinity and tolerations to paste, as JSON, which is valid YAML at any indentation.
pub fn daemon_set_remedy(
    context: &PodContext<'_>,
    mended: &MutatedPlacement<'_>,
    severity: Severity,
) -> Finding {
    let affinity =
        NodeAffinity { required: Some(patch::required_terms(mended)), preferred: Vec::new() };
    let tolerations = added_tolerations(context, mended)
        .map(|json| format!(" and add to its tolerations: {json}"));
    let fix = format!(
        "Put this in {}.affinity.nodeAffinity: {}{}",
        spec_path(context.origin),
        json!(affinity),
        tolerations.unwrap_or_default()
    );
    let problem =
        "A DaemonSet's pods cannot be steered, so its template must keep to the right nodes.";
    Finding { reason: Reason::DaemonSetRemedy, ..finding(severity, None, (problem.into(), fix)) }
}

pub fn daemon_set_lacks_tolerations(
    context: &PodContext<'_>,
    mended: &MutatedPlacement<'_>,
) -> Option<Finding> {
    let written = MutatedPlacement::of(context);
    let is_untolerated = |pool: &&Pool| {
        let is_target = pool.nodes.as_ref().is_some_and(|nodes| written.affinity.is_within(nodes));
        is_target && !pool.protection.blocking_taints().all(|taint| written.tolerates(taint))
    };
    let pool = context.routing_pools(crate::policy::Mode::Enforce).find(is_untolerated)?;
    let spec = spec_path(context.origin);
    let problem = format!(
        "This DaemonSet will get no pods, since {spec}.tolerations lacks the taints of pool \"{}\".",
        pool.name
    );
    let fix = format!("Add to its tolerations: {}", added_tolerations(context, mended)?);
    Some(Finding {
        reason: Reason::NoPods,
        ..finding(Severity::Warn, Some(ProtectedNodes::Pool(pool)), (problem, fix))
    })
}

/// For a DaemonSet of a pool whose node has the controller's substitute for a `NoExecute` taint.
pub fn daemon_set_misses_nodes(context: &PodContext<'_>) -> Option<Finding> {
    let (written, nodes) = (MutatedPlacement::of(context), context.cluster.node_index().ok()??);
    context.routing_pools(crate::policy::Mode::Enforce).find_map(|pool| {
        let is_missed = |node: &&Node| pool.is_kept_by_substitutes(node) && written.affinity.matches(node) && !written.fits(node, &pool.protection);
        let node = nodes.mistainted_nodes(pool).find(is_missed)?;
        let problem = format!(
            "This DaemonSet will get no new pod on node \"{}\", which has the NoExecute taint of pool \"{}\" as NoSchedule.",
            node.name, pool.name
        );
        let fix = format!("Add to its tolerations: {}", json!(pool.substitute_tolerations));
        Some(finding(Severity::Warn, Some(ProtectedNodes::Pool(pool)), (problem, fix)))
    })
}

fn unconfined(
    context: &PodContext<'_>,
    pools: &[CandidatePool<'_>],
    escape: &ConfinementGap<'_>,
) -> Sentences {
    let spec = spec_path(context.origin);
    let with_labels = |required: &CandidatePool<'_>| match required.nodes.to_string() {
        labels if labels.len() <= MAX_SELECTOR_BYTES_SHOWN => {
            format!("pool \"{}\" ({labels})", required.pool.name)
        }
        _ => format!("pool \"{}\"", required.pool.name),
    };
    let names = prose_list(pools.iter().map(with_labels), "or");
    match escape {
        ConfinementGap::Loose => (
            format!("{spec}.affinity does not keep this pod to {names}, where it must run."),
            "Require the pool's labels in every node affinity term.".into(),
        ),
        ConfinementGap::RuledOut => (
            format!(
                "{spec}.nodeSelector or {spec}.affinity rules out {names}, where this pod must run."
            ),
            "Remove the selector that conflicts.".into(),
        ),
        ConfinementGap::Named(node) => (
            format!("{}, outside {names}, where it must run.", puts_on(context, node)),
            "Choose one of the pool's nodes, or leave the choice to the scheduler.".into(),
        ),
        ConfinementGap::Unknown(error) => unknown_nodes(context, error),
    }
}

fn unknown_nodes(context: &PodContext<'_>, error: &LookupError) -> Sentences {
    let problem = match error.lookup {
        Lookup::AllNodes => format!("Where this pod can land depends on {}.", missing(error)),
        _ => format!(
            "{} names {}, so it is treated as protected.",
            pin_field(context),
            missing(error)
        ),
    };
    (problem, lookup_advice(error))
}

fn added_tolerations(
    context: &PodContext<'_>,
    placement: &MutatedPlacement<'_>,
) -> Option<serde_json::Value> {
    placement
        .tolerations
        .get(context.pod.spec.tolerations.len()..)
        .filter(|added| !added.is_empty())
        .map(|added| json!(added))
}

fn puts_on(context: &PodContext<'_>, node: &Node) -> String {
    format!("{} puts this pod on node \"{}\"", pin_field(context), node.name)
}

fn pin_field(context: &PodContext<'_>) -> String {
    match context.origin {
        Origin::Binding(_) => "target.name".into(),
        origin if context.pod.spec.node_name.is_empty() => {
            format!("{}.affinity", spec_path(origin))
        }
        origin => format!("{}.nodeName", spec_path(origin)),
    }
}

fn spec_path(origin: Origin<'_>) -> &str {
    match origin {
        Origin::Template(kind) => kind.spec_path(),
        Origin::Pod(_) | Origin::Update(_) | Origin::Binding(_) | Origin::Running => "spec",
    }
}

/// What could not be looked up, and why.
fn missing(LookupError { lookup, cause }: &LookupError) -> String {
    match cause {
        LookupFailure::NotFound => format!("{lookup}, which does not exist"),
        LookupFailure::NoAnswer => format!("{lookup}, which could not be read from the API server"),
        LookupFailure::NoCluster => {
            format!("{lookup}, which cannot be looked up without a cluster")
        }
        LookupFailure::NotGiven => {
            format!("{lookup}, which is not among the objects that were read")
        }
    }
}

/// What to do about a failed look-up.
fn lookup_advice(error: &LookupError) -> String {
    match (error.cause, &error.lookup) {
        (LookupFailure::NotFound, Lookup::Node(_) | Lookup::Pod(_)) => "Check the name.",
        (LookupFailure::NotFound, _) => "Create it, or correct the name.",
        (LookupFailure::NoAnswer, _) => "Try again, and tell a cluster admin if it lasts.",
        (LookupFailure::NoCluster, _) => "Run poolguard inside the cluster, or with --kubeconfig.",
        (LookupFailure::NotGiven, _) => "If it exists, add it with --snapshot.",
    }
    .into()
}

/// A finding that refuses the request when it is enforced, and says so when it is not.
fn denial(
    severity: Severity,
    target: Option<ProtectedNodes<'_>>,
    (problem, fix): Sentences,
) -> Finding {
    let problem =
        if severity == Severity::Deny { problem } else { format!("Would be denied: {problem}") };
    finding(severity, target, (problem, fix))
}

fn finding(
    severity: Severity,
    target: Option<ProtectedNodes<'_>>,
    (problem, fix): Sentences,
) -> Finding {
    let pool = target.map(|target| target.name().to_owned());
    Finding { pool, ..Finding::new(severity, problem, fix) }
}

/// "a, b and c", or "a, b, c, d and 7 more".
fn prose_list(mut items: impl ExactSizeIterator<Item = String>, conjunction: &str) -> String {
    let mut shown: Vec<_> = items.by_ref().take(MAX_ITEMS_SHOWN).collect();
    shown.extend((items.len() > 0).then(|| format!("{} more", items.len())));
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => {
            format!("{} {conjunction} {last}", rest.iter().format(", "))
        }
        _ => shown.concat(),
    }
}
