//! Puts findings into words: which field, which pool, and what to do. It shows nobody's rules.

use itertools::Itertools;
use serde_json::json;

use super::checks::fencing::Obstacle;
use super::checks::routing::Candidate;
use super::checks::size::Oversize;
use super::cluster_view::{Cause, Fact, Gap};
use super::context::{Case, Form};
use super::placement::Draft;
use super::violation::{Escape, Trespass, TrespassCause, Violation};
use super::{Ground, Objection, Severity, patch};
use crate::api::{
    FenceError, MAX_FENCED_TERMS, MAX_SELECTOR_ENTRIES, Node, NodeAffinity, Text, Toleration,
};
use crate::policy::{Area, Pool};

const MAX_TOLERATIONS_SHOWN: usize = 3;

/// What is wrong, and what to do.
type Sentences = (String, String);

pub fn violation(case: &Case<'_>, violation: &Violation<'_>, severity: Severity) -> Objection {
    let sentences = match violation {
        Violation::Trespass(own) => trespass(case, own),
        Violation::Unconfined(pools, escape) => unconfined(case, pools, escape),
        Violation::UndecidedRoute(pool, gap) => (
            format!(
                "Whether this pod belongs in pool \"{}\" depends on {}.",
                pool.name,
                missing(gap)
            ),
            supply(gap),
        ),
        Violation::Misfit(node, taint) => {
            let reason = taint
                .map_or("its nodeSelector or required affinity excludes".to_owned(), |taint| {
                    format!("has the untolerated taint {taint}")
                });
            (
                format!("{}, which {reason}.", puts_on(case, node)),
                "Bind it to a node that it fits.".into(),
            )
        }
    };
    Objection { ground: violation.ground(), ..denial(severity, violation.area(), sentences) }
}

pub fn oversize(
    form: Form<'_>,
    Oversize { field, unit, limit }: Oversize,
    severity: Severity,
) -> Objection {
    let problem =
        format!("{}.{field} is over poolguard's limit of {limit} {unit}.", spec_path(form));
    denial(severity, None, (problem, "Use fewer.".into()))
}

pub fn binding_gap(gap: &Gap, severity: Severity) -> Objection {
    let problem = format!("Whether this binding is safe depends on {}.", missing(gap));
    Objection { ground: Ground::MissingFact, ..denial(severity, None, (problem, supply(gap))) }
}

pub fn runtime_class_gap(form: Form<'_>, gap: &Gap, severity: Severity) -> Objection {
    let problem = format!(
        "{}.runtimeClassName names {}, so its tolerations were not checked.",
        spec_path(form),
        missing(gap)
    );
    Objection { ground: Ground::MissingFact, ..objection(severity, None, (problem, supply(gap))) }
}

pub fn would_route(pool: &Pool) -> Objection {
    let problem = format!("Would be routed to pool \"{}\".", pool.name);
    objection(Severity::Audit, Some(Area::Pool(pool)), (problem, String::new()))
}

pub fn would_fence(area: Area<'_>, severity: Severity) -> Objection {
    let problem = format!(
        "Would be fenced: this pod can land on {area}, and would get node affinity away from them."
    );
    objection(
        severity,
        Some(area),
        (problem, "If it needs those nodes, ask a cluster admin to allow it.".into()),
    )
}

/// Softens a denial, for an update that leaves a workload's template alone.
pub fn only_warn(objection: &mut Objection) {
    objection.severity = Severity::Warn;
    objection.problem.insert_str(0, "New pods will be denied: ");
}

/// Points at the labels, for an update that changes nothing else.
pub fn blame_labels(objection: &mut Objection) {
    objection.problem.insert_str(0, "This change to metadata.labels changes the pod's pools. ");
    objection.fix = "Keep the labels that route it, or replace the pod.".into();
}

/// JSON is YAML too, and on one line it survives any indentation.
pub fn daemon_set_remedy(case: &Case<'_>, mended: &Draft<'_>, severity: Severity) -> Objection {
    let affinity =
        NodeAffinity { required: Some(patch::required_terms(mended)), preferred: Vec::new() };
    let tolerations =
        added_tolerations(case, mended).map(|json| format!(" and add to its tolerations: {json}"));
    let fix = format!(
        "Put this in {}.affinity.nodeAffinity: {}{}",
        spec_path(case.form),
        json!(affinity),
        tolerations.unwrap_or_default()
    );
    objection(
        severity,
        None,
        (
            "A DaemonSet's pods cannot be steered, so its template must keep to the right nodes."
                .into(),
            fix,
        ),
    )
}

pub fn daemon_set_lacks_tolerations(case: &Case<'_>, mended: &Draft<'_>) -> Option<Objection> {
    let written = Draft::of(case);
    let is_shut = |pool: &&Pool| {
        let is_target = pool.nodes.as_ref().is_some_and(|nodes| written.filter.is_within(nodes));
        is_target && !pool.guard.barriers().all(|taint| written.tolerates(taint))
    };
    let pool = case.routing_pools(crate::policy::Mode::Enforce).find(is_shut)?;
    let spec = spec_path(case.form);
    let problem = format!(
        "This DaemonSet will get no pods, since {spec}.tolerations lacks the taints of pool \"{}\".",
        pool.name
    );
    let fix = format!("Add to its tolerations: {}", added_tolerations(case, mended)?);
    Some(objection(Severity::Warn, Some(Area::Pool(pool)), (problem, fix)))
}

fn trespass(case: &Case<'_>, trespass: &Trespass<'_>) -> Sentences {
    let Trespass { area, tolerations, labels, cause } = trespass;
    let spec = spec_path(case.form);
    let enters = match tolerations.as_slice() {
        [] => format!("Nothing in {spec}.affinity keeps this pod off {area}"),
        [_] => format!("{} lets this pod onto {area}", fields(case, tolerations)),
        _ => format!("{} let this pod onto {area}", fields(case, tolerations)),
    };
    let list = match area {
        Area::ControlPlane(_) => "controlPlane.allow".to_owned(),
        Area::Pool(pool) => format!("the allow list of pool \"{}\"", pool.name),
    };
    let or_ask = format!(
        "or ask a cluster admin to add namespace \"{}\" to {list}.",
        Text::from(case.namespace)
    );
    let exclusion = labels.iter().map(|nodes| nodes.negations().iter().join(" or ")).join(", ");
    let obstacle = match cause {
        TrespassCause::Unfenceable(obstacle) => obstacle,
        TrespassCause::Unfenced => {
            return (
                format!("{enters}."),
                format!("Keep it off them with required node affinity ({exclusion}), {or_ask}"),
            );
        }
        TrespassCause::Undecided(gap) => {
            return (
                format!("Whether this pod may use {area} depends on {}.", missing(gap)),
                supply(gap),
            );
        }
    };
    match obstacle {
        Obstacle::Blame if tolerations.iter().any(|(_, one)| one.key.is_empty()) => {
            (format!("{enters}."), format!("Name the taints that it needs, {or_ask}"))
        }
        Obstacle::Blame => (
            format!("{enters}."),
            format!("Remove the toleration, add required node affinity ({exclusion}), {or_ask}"),
        ),
        Obstacle::Affinity(FenceError::NoNodeLeft) => (
            format!("{enters}, and its selectors leave it no other node."),
            format!("Change {spec}.nodeSelector or its node affinity, {or_ask}"),
        ),
        Obstacle::Affinity(FenceError::TooManyTerms) => (
            format!(
                "{enters}, and keeping it off would take more than {MAX_FENCED_TERMS} affinity terms, or {MAX_SELECTOR_ENTRIES} entries in them."
            ),
            format!("Use fewer terms or narrower tolerations, {or_ask}"),
        ),
        Obstacle::Unlabelled(node) => (
            format!(
                "{enters}. Node \"{}\" has their taint but not their label, so no affinity on that label can keep it off.",
                node.name
            ),
            format!("Have the node labelled, select other nodes, {or_ask}"),
        ),
        Obstacle::Named(node) => (
            format!("{}, which is among {area}.", puts_on(case, node)),
            format!("Choose another node, {or_ask}"),
        ),
        Obstacle::Unknown(gap) => unknown_nodes(case, gap),
    }
}

fn unconfined(case: &Case<'_>, pools: &[Candidate<'_>], escape: &Escape<'_>) -> Sentences {
    let spec = spec_path(case.form);
    let names =
        pools.iter().map(|one| format!("pool \"{}\" ({})", one.pool.name, one.nodes)).join(" or ");
    match escape {
        Escape::Loose => (
            format!("{spec}.affinity does not keep this pod to {names}, where it must run."),
            "Require the pool's labels in every node affinity term.".into(),
        ),
        Escape::RuledOut => (
            format!(
                "{spec}.nodeSelector or {spec}.affinity rules out {names}, where this pod must run."
            ),
            "Remove the selector that conflicts.".into(),
        ),
        Escape::Named(node) => (
            format!("{}, outside {names}, where it must run.", puts_on(case, node)),
            "Choose one of the pool's nodes, or leave the choice to the scheduler.".into(),
        ),
        Escape::Unknown(gap) => unknown_nodes(case, gap),
    }
}

fn unknown_nodes(case: &Case<'_>, gap: &Gap) -> Sentences {
    let problem = match gap.fact {
        Fact::AllNodes => format!("Where this pod can land depends on {}.", missing(gap)),
        _ => format!("{} names {}, so it is treated as protected.", pin_field(case), missing(gap)),
    };
    (problem, supply(gap))
}

fn fields(case: &Case<'_>, tolerations: &[(usize, &Toleration<'_>)]) -> String {
    let (spec, own) = (spec_path(case.form), &case.pod.spec);
    let class_name = Some(&own.runtime_class_name).filter(|name| !name.is_empty());
    let class = class_name.and_then(|name| case.facts.runtime_class(name).ok());
    let field = |&(index, toleration): &(usize, &Toleration<'_>)| {
        if class.is_some_and(|class| class.tolerations.contains(toleration)) {
            format!(
                "{spec}.runtimeClassName (RuntimeClass \"{}\" tolerates {toleration})",
                own.runtime_class_name
            )
        } else if index < own.tolerations.len() {
            format!("{spec}.tolerations[{index}] ({toleration})")
        } else {
            format!("{spec}.tolerations, once routed ({toleration}),")
        }
    };
    let hidden = tolerations.len().checked_sub(MAX_TOLERATIONS_SHOWN).filter(|count| *count > 0);
    let shown = tolerations.iter().take(MAX_TOLERATIONS_SHOWN).map(field);
    shown.chain(hidden.map(|count| format!("{count} more"))).join(" and ")
}

fn added_tolerations(case: &Case<'_>, draft: &Draft<'_>) -> Option<serde_json::Value> {
    draft
        .tolerations
        .get(case.pod.spec.tolerations.len()..)
        .filter(|added| !added.is_empty())
        .map(|added| json!(added))
}

fn puts_on(case: &Case<'_>, node: &Node) -> String {
    format!("{} puts this pod on node \"{}\"", pin_field(case), node.name)
}

fn pin_field(case: &Case<'_>) -> String {
    match case.form {
        Form::Binding(_) => "target.name".into(),
        form if case.pod.spec.node_name.is_empty() => format!("{}.affinity", spec_path(form)),
        form => format!("{}.nodeName", spec_path(form)),
    }
}

fn spec_path(form: Form<'_>) -> &'static str {
    match form {
        Form::Template(kind) => kind.spec_path(),
        Form::Pod(_) | Form::Binding(_) => "spec",
    }
}

fn missing(Gap { fact, cause }: &Gap) -> String {
    match cause {
        Cause::NotFound => format!("{fact}, which does not exist"),
        Cause::NoAnswer => format!("{fact}, which could not be read from the API server"),
        Cause::NoCluster => format!("{fact}, which cannot be looked up without a cluster"),
        Cause::NotGiven => format!("{fact}, which is not among the objects that were read"),
    }
}

fn supply(gap: &Gap) -> String {
    match (gap.cause, &gap.fact) {
        (Cause::NotFound, Fact::Node(_) | Fact::Pod(_)) => "Check the name.",
        (Cause::NotFound, _) => "Create it, or correct the name.",
        (Cause::NoAnswer, _) => "Try again, and tell a cluster admin if it lasts.",
        (Cause::NoCluster, _) => "Run poolguard inside the cluster, or with --kubeconfig.",
        (Cause::NotGiven, _) => "If it exists, add it with --snapshot.",
    }
    .into()
}

/// An objection that refuses the request when it is enforced, and says so when it is not.
fn denial(severity: Severity, area: Option<Area<'_>>, (problem, fix): Sentences) -> Objection {
    let problem =
        if severity == Severity::Deny { problem } else { format!("Would be denied: {problem}") };
    objection(severity, area, (problem, fix))
}

fn objection(severity: Severity, area: Option<Area<'_>>, (problem, fix): Sentences) -> Objection {
    let pool = area.map(|area| area.name().to_owned());
    Objection { severity, ground: Ground::Other, pool, problem, fix }
}
