//! The part of a `route` or `allow` rule that the API server can see for itself.

use super::cel::{Cel, literal};
use crate::admission::context::DEVICE_CLASS_RESOURCE;
use crate::api::{Operator, Requirement};
use crate::policy::{NamePatterns, Rule};

pub const NAMESPACE: &str = "request.namespace";

/// True of every pod that any of the rules matches, and perhaps of a few more.
pub fn may_match_any<'r>(rules: impl IntoIterator<Item = &'r Rule>) -> Cel {
    // Rules by namespace alone are the bulk of a large policy, and share one list.
    let (mut namespaces, mut others) = (Vec::new(), Vec::new());
    for rule in rules {
        match (&rule.namespaces, about_the_pod(rule)) {
            (Some(names), Cel::Constant(true)) => namespaces.push(names),
            (_, rest) => others.push(Cel::all([named(NAMESPACE, &rule.namespaces), rest])),
        }
    }
    Cel::any([Cel::is_named(NAMESPACE, namespaces)].into_iter().chain(others))
}

/// True only of pods that one of these `allow` rules matches.
pub fn surely_matches_any(rules: &[Rule]) -> Cel {
    may_match_any(rules.iter().filter(|rule| rule.namespace_selector.is_none()))
}

/// Whether an update changes a label that the rule reads.
pub fn is_relabelled_for(rule: &Rule) -> Cel {
    let keys = rule.pod_selector.iter().flat_map(|selector| selector.requirements());
    let changed = keys
        .map(|one| Cel::new(format!("{} != {}", label("object", one), label("oldObject", one))));
    Cel::all([named(NAMESPACE, &rule.namespaces), Cel::any(changed)])
}

fn about_the_pod(rule: &Rule) -> Cel {
    let labels = rule.pod_selector.iter().flat_map(|selector| selector.requirements()).map(holds);
    let others = [
        named("object.spec.?serviceAccountName.orValue('default')", &rule.service_accounts),
        named("request.userInfo.?username.orValue('')", &rule.users),
        rule.groups.as_ref().map_or(Cel::Constant(true), |groups| {
            Cel::exists("request.userInfo.?groups.orValue([])", "g", Cel::is_named("g", [groups]))
        }),
        rule.resources
            .as_ref()
            .map_or(Cel::Constant(true), |names| requests(Cel::is_named("r", [names]))),
        // Which class a claim is for takes a look-up, so any claim counts.
        rule.device_classes.as_ref().map_or(Cel::Constant(true), |_| {
            let implied = Cel::new(format!("r.startsWith({})", literal(DEVICE_CLASS_RESOURCE)));
            Cel::any([Cel::new("has(object.spec.resourceClaims)"), requests(implied)])
        }),
    ];
    Cel::all(labels.chain(others))
}

/// By now the API server has copied each container's limits to its missing requests.
fn requests(is_wanted: Cel) -> Cel {
    let in_container = Cel::exists("c.?resources.?requests.orValue({})", "r", is_wanted.clone());
    Cel::any([
        // A pod with no containers is invalid, and should hear that from the API server.
        Cel::all([
            Cel::new("object.spec.containers != null"),
            Cel::exists("object.spec.containers", "c", in_container.clone()),
        ]),
        Cel::exists("object.spec.?initContainers.orValue([])", "c", in_container),
        Cel::all([
            Cel::new("has(object.spec.resources)"),
            Cel::exists(
                "['requests', 'limits']",
                "k",
                Cel::exists("object.spec.resources[?k].orValue({})", "r", is_wanted),
            ),
        ]),
    ])
}

fn holds(requirement: &Requirement<'_>) -> Cel {
    let label = label("object", requirement);
    let is_listed = || Cel::is_one_of(&label, requirement.values.iter().map(|value| &**value));
    match requirement.operator {
        Operator::In => is_listed(),
        Operator::NotIn => is_listed().not(),
        Operator::Exists => Cel::new(format!("{label} != '/'")),
        Operator::DoesNotExist => Cel::new(format!("{label} == '/'")),
        Operator::Gt | Operator::Lt | Operator::Unknown(_) => Cel::Constant(true),
    }
}

/// The label's value, or "/", which no label can hold.
fn label(object: &str, requirement: &Requirement<'_>) -> String {
    format!("{object}.metadata.?labels[?{}].orValue('/')", literal(&requirement.key))
}

fn named(object: &str, names: &Option<NamePatterns>) -> Cel {
    names.as_ref().map_or(Cel::Constant(true), |names| Cel::is_named(object, [names]))
}
