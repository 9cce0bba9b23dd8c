//! `route` and `allow` rules in CEL.
//!
//! CEL sees the request and nothing else, so some conditions cannot be tested exactly. A route is
//! over-approximated, since a pod that it may match must be sent. An `allow` rule is
//! under-approximated, since only a pod that it surely matches may be let through unseen.

use super::cel::{Cel, literal};
use crate::admission::context::DEVICE_CLASS_RESOURCE;
use crate::api::{Operator, Requirement};
use crate::policy::{Condition, NamePatterns, Policy, Rule};

pub const NAMESPACE: &str = "request.namespace";
const SERVICE_ACCOUNT: &str = "object.spec.?serviceAccountName.orValue('default')";
const USERNAME: &str = "request.userInfo.?username.orValue('')";
const GROUPS: &str = "request.userInfo.?groups.orValue([])";

/// What CEL can tell of one condition.
enum Approximation {
    Exact(Cel),
    /// `over` is true of every pod that meets the condition, and `under` only of pods that do.
    Between {
        over: Cel,
        under: Cel,
    },
}

/// True of every pod that any of the rules matches, and perhaps of a few more.
pub fn may_match_any<'r>(rules: impl IntoIterator<Item = &'r Rule>) -> Cel {
    any_rule(rules, |condition| match approximate(condition) {
        Approximation::Exact(over) | Approximation::Between { over, .. } => over,
    })
}

/// True only of pods that one of the rules matches, and perhaps not of all of those.
pub fn surely_matches_any(rules: &[Rule]) -> Cel {
    any_rule(rules, |condition| match approximate(condition) {
        Approximation::Exact(under) | Approximation::Between { under, .. } => under,
    })
}

/// True of every request whose sender a `users` or `groups` rule names.
pub fn may_be_sent_by_named_user(policy: &Policy) -> Cel {
    Cel::any([is_user(&policy.named_users), is_in_group(&policy.named_groups)])
}

/// True of every update to a pod that can change whether the rule matches it.
pub fn may_be_changed_by_update(rule: &Rule) -> Cel {
    let is_changed = |condition: &Condition| match condition {
        Condition::PodSelector(selector) => {
            Cel::any(selector.requirements().iter().map(|requirement| {
                Cel::new(format!(
                    "{} != {}",
                    label("object", requirement),
                    label("oldObject", requirement)
                ))
            }))
        }
        // An update to a pod can change nothing that these read.
        Condition::Namespaces(_)
        | Condition::NamespaceSelector(_)
        | Condition::ServiceAccounts(_)
        | Condition::Resources(_)
        | Condition::DeviceClasses(_)
        | Condition::Users(_)
        | Condition::Groups(_) => Cel::Constant(false),
    };
    Cel::all([in_namespaces(rule.namespaces()), Cel::any(rule.conditions().iter().map(is_changed))])
}

fn approximate(condition: &Condition) -> Approximation {
    use Approximation::{Between, Exact};
    let never = Cel::Constant(false);
    match condition {
        Condition::Namespaces(names) => Exact(Cel::is_named(NAMESPACE, [names])),
        // A webhook entry's own namespaceSelector narrows this down.
        Condition::NamespaceSelector(_) => Between { over: Cel::Constant(true), under: never },
        Condition::ServiceAccounts(names) => Exact(Cel::is_named(SERVICE_ACCOUNT, [names])),
        Condition::PodSelector(selector) => {
            Exact(Cel::all(selector.requirements().iter().map(holds)))
        }
        // The amount is not read, and zero is no request.
        Condition::Resources(names) => {
            Between { over: requests(Cel::is_named("r", [names])), under: never }
        }
        // Which class a claim is for takes a look-up, so any claim counts.
        Condition::DeviceClasses(_) => {
            let implied = Cel::new(format!("r.startsWith({})", literal(DEVICE_CLASS_RESOURCE)));
            let over = Cel::any([Cel::new("has(object.spec.resourceClaims)"), requests(implied)]);
            Between { over, under: never }
        }
        Condition::Users(names) => Exact(is_user(names)),
        Condition::Groups(names) => Exact(is_in_group(names)),
    }
}

fn is_user(names: &NamePatterns) -> Cel {
    Cel::is_named(USERNAME, [names])
}

fn is_in_group(names: &NamePatterns) -> Cel {
    Cel::exists(GROUPS, "g", Cel::is_named("g", [names]))
}

/// ORs the rules. Those that ask only for a namespace are the bulk of a large policy, so they
/// share one list.
fn any_rule<'r>(rules: impl IntoIterator<Item = &'r Rule>, to_cel: fn(&Condition) -> Cel) -> Cel {
    let (mut namespaces, mut others) = (Vec::new(), Vec::new());
    for rule in rules {
        let rest = rule
            .conditions()
            .iter()
            .filter(|condition| !matches!(condition, Condition::Namespaces(_)));
        match (rule.namespaces(), Cel::all(rest.map(to_cel))) {
            (Some(names), Cel::Constant(true)) => namespaces.push(names),
            (names, rest) => others.push(Cel::all([in_namespaces(names), rest])),
        }
    }
    Cel::any([Cel::is_named(NAMESPACE, namespaces)].into_iter().chain(others))
}

/// Whether the pod names a resource `r` that `is_wanted`. By now the API server has copied each
/// container's limits to its missing requests.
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

/// Whether the pod's labels meet the requirement.
fn holds(requirement: &Requirement<'_>) -> Cel {
    let label = label("object", requirement);
    let is_listed = || Cel::is_one_of(&label, requirement.values.iter().map(|value| &**value));
    match requirement.operator {
        Operator::In => is_listed(),
        Operator::NotIn => is_listed().not(),
        Operator::Exists => Cel::new(format!("{label} != '/'")),
        Operator::DoesNotExist => Cel::new(format!("{label} == '/'")),
        // A label selector has none of these.
        Operator::Gt | Operator::Lt | Operator::Unknown(_) => Cel::Constant(true),
    }
}

/// The label's value, or "/", which no label can hold.
fn label(object: &str, requirement: &Requirement<'_>) -> String {
    format!("{object}.metadata.?labels[?{}].orValue('/')", literal(&requirement.key))
}

fn in_namespaces(names: Option<&NamePatterns>) -> Cel {
    names.map_or(Cel::Constant(true), |names| Cel::is_named(NAMESPACE, [names]))
}
