//! The webhooks' `matchConditions`, with which the API server skips poolguard for pods that the
//! policy cannot affect. Such a pod pays for no call, and is still created while poolguard is down.
//!
//! They must be sound: a skipped pod must be one that would get no patch, denial, warning or audit
//! finding. A pod can get one of those in only two ways, and each has a test that errs towards
//! calling:
//!
//! 1. A route matches it. `rule::may_match_any` over-approximates the routes.
//! 2. It reaches protected nodes where it is not allowed. `reach` over-approximates what it
//!    reaches, and takes away only what `allow` rules surely cover.
//!
//! Besides, a pod that brings or changes the record of whom it was admitted for is always sent.
//!
//! Whatever CEL cannot see, and any part that grows too long, is replaced by a test that calls for
//! more pods. `tests/install/match_conditions.rs` compares the outcomes with and without these
//! conditions on a real API server.

mod cel;
mod reach;
mod rule;

use indexmap::IndexMap;

pub use cel::Cel;

use super::NodeIndex;
use crate::api::{ADMITTED_FOR_ANNOTATION, CustomKinds, Operator, Requirement};
use crate::policy::{Mode, Policy, Rule};

/// CEL's parser stops at 100,000 characters, and a condition holds up to three parts of this size.
const MAX_PART_BYTES: usize = 30_000;
/// The API server tests each webhook entry against each pod.
const MAX_LABEL_ENTRIES: usize = 16;

/// When each webhook must be called.
#[derive(Debug)]
pub struct MatchConditions {
    /// Pods in any namespace.
    pub pods: PodConditions,
    /// Further pods, in namespaces whose labels meet a requirement. CEL cannot see those labels.
    pub pods_by_namespace_label: Vec<(Requirement<'static>, PodConditions)>,
    /// Pods that may need a record of whom they were admitted for. This entry fails open, since a
    /// `users` or `groups` rule must work in an outage.
    pub admitted_for: Cel,
    /// Whether any node can be protected, so that a scheduler's binding can be denied.
    protects_nodes: bool,
    /// Workloads, which fail open and so delay nothing in an outage.
    pub workloads: Cel,
    /// The custom kinds among them.
    pub custom_kinds: CustomKinds,
    /// Whether no pod outside the exempt namespaces is skipped.
    pub sends_every_pod: bool,
    /// Whether every mode is `Audit`, so that no answer can change anything.
    pub only_audits: bool,
}

/// The conditions for one set of namespaces.
#[derive(Debug)]
pub struct PodConditions {
    /// For a webhook that sees CREATE.
    pub mutate: Cel,
    /// For a webhook that sees CREATE and UPDATE.
    pub validate: Cel,
}

impl MatchConditions {
    /// The nodes matter because their real taints do.
    pub fn new(policy: &Policy, node_index: &NodeIndex) -> Self {
        let routes = || policy.pools.iter().flat_map(|pool| &pool.route);
        let (everywhere, by_label) = split_by_namespace_label(routes());
        let trespass = within_limit(reach::may_trespass(policy, node_index), || {
            reach::may_reach(policy, node_index)
        });
        let may_be_affected =
            within_limit(Cel::any([trespass, rule::may_match_any(everywhere)]), || {
                Cel::Constant(true)
            });
        let relabelled =
            within_limit(Cel::any(routes().map(rule::may_be_changed_by_update)), || {
                Cel::Constant(true)
            });
        let not_exempt = within_limit(
            Cel::is_named(rule::NAMESPACE, [policy.exempt_namespaces()]).not(),
            || Cel::Constant(true),
        );

        let labelled = by_label.into_iter().map(|(requirement, rules)| {
            let routed = within_limit(rule::may_match_any(rules), || Cel::Constant(true));
            // A pod that the main entry sends must not be sent twice.
            (
                requirement,
                PodConditions::by_label(
                    &not_exempt,
                    Cel::all([routed, may_be_affected.clone().not()]),
                ),
            )
        });
        Self {
            sends_every_pod: may_be_affected == Cel::Constant(true),
            pods_by_namespace_label: labelled
                .filter(|(_, conditions)| conditions.mutate != Cel::Constant(false))
                .collect(),
            pods: PodConditions::new(&not_exempt, may_be_affected, relabelled),
            admitted_for: Cel::all([
                within_limit(rule::may_be_sent_by_named_user(policy), || Cel::Constant(true)),
                not_exempt.clone(),
                Cel::any([is_new(), is_moved()]),
                within_limit(reach::may_reach(policy, node_index), || Cel::Constant(true)),
            ]),
            protects_nodes: policy.protected_nodes().next().is_some(),
            workloads: not_exempt,
            custom_kinds: policy.workloads.clone(),
            only_audits: policy.modes() == [Mode::Audit],
        }
    }

    /// Bindings, except those of schedulers that are trusted to honour taints and affinity.
    pub fn bindings(&self, schedulers: &[String]) -> Cel {
        Cel::all([is_sent_by(schedulers).not(), self.workloads.clone()])
    }

    /// The bindings of those schedulers.
    pub fn scheduler_bindings(&self, schedulers: &[String]) -> Cel {
        Cel::all([
            Cel::Constant(self.protects_nodes),
            is_sent_by(schedulers),
            self.workloads.clone(),
        ])
    }

    /// Workloads, with those that are in no namespace.
    pub fn workloads_of_any_scope(&self) -> Cel {
        Cel::any([Cel::new("!has(request.namespace)"), self.workloads.clone()])
    }

    /// Writes to the object of this name.
    pub fn object_named(name: &str) -> Cel {
        Cel::is_one_of("request.?name.orValue('')", [name])
    }
}

impl PodConditions {
    fn new(not_exempt: &Cel, may_be_affected: Cel, relabelled: Cel) -> Self {
        let record = |object| {
            format!("{object}.metadata.?annotations[?{}]", cel::literal(ADMITTED_FOR_ANNOTATION))
        };
        let has_record = Cel::new(format!("{}.hasValue()", record("object")));
        let changes_record = Cel::new(format!("{} != {}", record("object"), record("oldObject")));
        let may_be_affected = Cel::any([may_be_affected, has_record]);
        let validate = Cel::any([
            Cel::all([Cel::any([is_new(), is_moved()]), may_be_affected.clone()]),
            Cel::all([is_new().not(), Cel::any([relabelled, changes_record])]),
        ]);
        Self {
            mutate: Cel::all([not_exempt.clone(), may_be_affected]),
            validate: Cel::all([not_exempt.clone(), validate]),
        }
    }

    /// For an entry beside the main one, which sends all else that an update can need.
    fn by_label(not_exempt: &Cel, may_be_routed: Cel) -> Self {
        let mutate = Cel::all([not_exempt.clone(), may_be_routed]);
        Self { validate: Cel::all([Cel::any([is_new(), is_moved()]), mutate.clone()]), mutate }
    }
}

fn is_new() -> Cel {
    Cel::new("request.operation == 'CREATE'")
}

/// Whether an update changes where the scheduler may put the pod. A bound pod is judged by its
/// node, whatever else changes.
fn is_moved() -> Cel {
    let changed = ["tolerations", "affinity", "nodeSelector", "schedulingGates"]
        .map(|field| Cel::new(format!("object.spec.?{field} != oldObject.spec.?{field}")));
    Cel::all([Cel::new("!has(object.spec.nodeName)"), Cel::any(changed)])
}

fn is_sent_by(users: &[String]) -> Cel {
    Cel::is_one_of("request.userInfo.username", users.iter().map(String::as_str))
}

type RulesByLabel<'p> = Vec<(Requirement<'static>, Vec<&'p Rule>)>;

/// Separates the rules that can match in any namespace from those with a `namespaceSelector`. The
/// second kind are grouped by one requirement each, which becomes the `namespaceSelector` of a
/// webhook entry. `In` requirements on one key share a group.
fn split_by_namespace_label<'p>(
    rules: impl Iterator<Item = &'p Rule>,
) -> (Vec<&'p Rule>, RulesByLabel<'p>) {
    let (mut everywhere, mut groups) =
        (Vec::new(), IndexMap::<String, (Requirement<'static>, Vec<&Rule>)>::new());
    for rule in rules {
        let requirements =
            rule.namespace_selector().into_iter().flat_map(|selector| selector.requirements());
        let narrowest = requirements.min_by_key(|requirement| {
            (requirement.operator != Operator::In, requirement.operator != Operator::Exists)
        });
        let Some(requirement) = narrowest else {
            everywhere.push(rule);
            continue;
        };
        let group = if requirement.operator == Operator::In {
            requirement.key.to_string()
        } else {
            requirement.to_string()
        };
        let (merged, members) =
            groups.entry(group).or_insert_with(|| (requirement.clone(), Vec::new()));
        merged.values.extend(requirement.values.iter().cloned());
        members.push(rule);
    }
    let mut groups = groups.into_values();
    let labelled = groups.by_ref().take(MAX_LABEL_ENTRIES).collect();
    everywhere.extend(groups.flat_map(|(_, rules)| rules));
    (everywhere, labelled)
}

fn within_limit(exact: Cel, coarser: impl FnOnce() -> Cel) -> Cel {
    if exact.len() <= MAX_PART_BYTES { exact } else { coarser() }
}
