//! The webhooks' `matchConditions`, with which the API server skips poolguard for pods that the
//! policy cannot affect. Such a pod pays for no call, and is still created while poolguard is down.
//!
//! They must be sound: a skipped pod must be one that would get no patch, denial, warning or audit
//! finding. A pod can get one of those in only two ways, and each has a test that errs towards
//! calling:
//!
//! 1. A route matches it. `rule` over-approximates the routes.
//! 2. It reaches protected nodes where it is not allowed. `reach` over-approximates what it
//!    reaches, and takes away only what `allow` rules surely cover.
//!
//! The default pool takes what is left, through entries that fail open. Besides, a pod that brings or changes the annotation `poolguard.dev/admitted-for` is always sent.
//! An entry, below, is one item of a configuration's `webhooks`.
//!
//! Whatever CEL cannot see, or `budget` has no room for, is replaced by a test that calls for more
//! pods. `tests/install/match_conditions.rs` compares the outcomes with and without these
//! conditions on a real API server.

mod budget;
mod by_namespace_label;
mod cel;
mod field;
mod name_set;
mod reach;
mod rule;
mod rule_set;

pub use by_namespace_label::MAX_LABEL_ENTRIES;
pub use cel::Cel;

use super::{ExtendedResourceNames, NodeIndex};
use crate::api::{ADMITTED_FOR_ANNOTATION, CustomKinds, Operator, Requirement};
use crate::policy::{Mode, PerNamespaceLabel, Placement, Policy, Pool};
use budget::{Part, Shrinkable};
use by_namespace_label::RoutesByEntry;
use cel::Approximation;
use field::CelField;
use name_set::NameSet;
use reach::MayTrespassTest;
use rule::RuleTests;
use rule_set::RuleSet;

/// A condition on pods is written to both configurations.
const POD_ENTRIES: usize = 2;
/// Those, and the entries for that annotation, for workloads and for both kinds of binding.
const ENTRIES_THAT_SKIP_EXEMPT: usize = POD_ENTRIES + 4;

/// When each webhook must be called.
#[derive(Debug)]
pub struct MatchConditions {
    /// Pods in any namespace.
    pub pods: PodConditions,
    /// Further pods, in namespaces whose labels meet a requirement. CEL cannot see those labels.
    pub pods_by_namespace_label: Vec<(Requirement<'static>, PodConditions)>,
    /// The new pods that the main entry skips, where the policy may yet route them. These entries fail open.
    pub other_pods: OtherPods,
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
    /// Whether routes read more namespace labels than there are entries for.
    pub lacks_label_entries: bool,
    /// Whether more pods are sent so that the conditions fit their budget.
    pub is_shrunk: bool,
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

#[derive(Debug)]
pub struct OtherPods {
    /// They are sent only from namespaces that meet all of these.
    pub namespaces: Vec<Requirement<'static>>,
    pub conditions: PodConditions,
}

/// True outside the exempt namespaces. Shrinking it leaves some of them out.
struct NotExempt<'p>(NameSet<'p>);

impl MatchConditions {
    /// The nodes matter because their real taints do, and DeviceClasses because they name resources.
    pub fn new(
        policy: &Policy,
        node_index: &NodeIndex,
        device_classes: &ExtendedResourceNames,
    ) -> Self {
        let RoutesByEntry { main, labelled, lacks_entries } =
            RoutesByEntry::new(policy, device_classes);
        // The entries for other pods hold the main entry's test too, negated.
        let has_other_pods =
            policy.default_pool().is_some() || policy.pools_per_label().next().is_some();
        let extra_copies = if has_other_pods { POD_ENTRIES } else { 0 };
        let mut routed = Part::new(main, POD_ENTRIES + extra_copies);
        let mut trespass =
            Part::new(MayTrespassTest::new(policy, node_index), POD_ENTRIES + extra_copies);
        let mut labelled: Vec<_> =
            labelled.into_iter().map(|routes| Part::new(routes, POD_ENTRIES)).collect();
        let routes = policy.pools.iter().flat_map(|pool| &pool.route);
        let mut relabelled =
            Part::new(RuleSet::at_least(routes.filter_map(RuleTests::of_relabelling)), 1);
        let mut named_user = Part::new(named_users(policy), 1);
        let mut reach = (named_user.cel != Cel::Constant(false))
            .then(|| Part::new(MayTrespassTest::ignoring_allow_rules(policy, node_index), 1));
        // The many entries by label get a part of their own, so that they shrink no other's list.
        let [mut not_exempt, mut not_exempt_by_label] =
            [ENTRIES_THAT_SKIP_EXEMPT + extra_copies, POD_ENTRIES * labelled.len()]
                .map(|copies| Part::new(NotExempt(policy.exempt_namespaces().into()), copies));

        let mut parts: Vec<&mut Part<dyn Shrinkable>> = vec![
            &mut routed,
            &mut trespass,
            &mut relabelled,
            &mut named_user,
            &mut not_exempt,
            &mut not_exempt_by_label,
        ];
        parts.extend(reach.iter_mut().map(|part| part as &mut Part<dyn Shrinkable>));
        parts.extend(labelled.iter_mut().map(|part| part as &mut Part<dyn Shrinkable>));
        let spare_weight = budget::fit(&mut parts);
        let is_shrunk = parts.iter().any(|part| part.is_shrunk);

        let may_be_affected = Cel::any([has_record(), trespass.cel, routed.cel]);
        let sends_every_pod = may_be_affected == Cel::Constant(true);
        let spare_per_entry = spare_weight / (POD_ENTRIES * labelled.len()).max(1);
        let by_label = labelled.into_iter().filter(|_| !sends_every_pod).map(|part| {
            // A pod that the main entry sends is left out, or it would be reported twice. If that
            // test is too large to repeat, only pods that tolerate this entry's taints are.
            let fits = |test: &Cel| test.weight() <= spare_per_entry;
            let sent_by_main = Some(&may_be_affected)
                .filter(|whole| fits(whole))
                .cloned()
                .or_else(|| Some(trespass.test.narrowed_to(part.test.taint_keys)).filter(fits))
                .unwrap_or(Cel::Constant(false));
            let mutate = Cel::all([not_exempt_by_label.cel.clone(), part.cel, sent_by_main.not()]);
            (part.test.requirement, PodConditions::by_label(mutate))
        });
        let is_skipped = Cel::all([not_exempt.cel.clone(), may_be_affected.clone().not()]);
        Self {
            other_pods: OtherPods::new(policy, is_skipped),
            pods_by_namespace_label: by_label.collect(),
            pods: PodConditions::new(&not_exempt.cel, may_be_affected, relabelled.cel),
            admitted_for: Cel::all([
                named_user.cel,
                not_exempt.cel.clone(),
                is_new_or_moved(),
                reach.map_or(Cel::Constant(false), |part| part.cel),
            ]),
            protects_nodes: policy.protected_nodes().next().is_some(),
            workloads: not_exempt.cel,
            sends_every_pod,
            lacks_label_entries: lacks_entries,
            is_shrunk,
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

impl OtherPods {
    /// A pod may come so soon after its namespace's label that the API server has yet to see that. So with
    /// `perNamespaceLabel`, the pods of namespaces that seem to lack it are sent too.
    fn new(policy: &Policy, is_skipped: Cel) -> Self {
        let has_default = policy.default_pool().is_some();
        let sent_if = |is_needed| Cel::all([Cel::Constant(is_needed), is_skipped.clone()]);
        let takes_every_pod = |pool: &Pool| {
            pool.placement == Placement::Required
                && pool.route.iter().any(|rule| {
                    rule.conditions().len() == 1
                        && rule
                            .namespace_selector()
                            .is_some_and(|selector| selector.requirements().len() == 1)
                })
        };
        let labels =
            policy.pools_per_label().filter(|(pool, _)| !has_default || takes_every_pod(pool));
        let lacks = |(_, label): (_, &PerNamespaceLabel)| Requirement {
            key: label.key.clone().into(),
            operator: Operator::DoesNotExist,
            values: Default::default(),
        };
        Self {
            namespaces: labels.map(lacks).collect(),
            conditions: PodConditions {
                mutate: sent_if(has_default || policy.pools_per_label().next().is_some()),
                validate: sent_if(has_default),
            },
        }
    }
}

impl PodConditions {
    fn new(not_exempt: &Cel, may_be_affected: Cel, relabelled: Cel) -> Self {
        let changes_labels = Cel::new("object.metadata.?labels != oldObject.metadata.?labels");
        let changes_record = Cel::new(format!("{} != {}", record("object"), record("oldObject")));
        let validate = Cel::any([
            Cel::all([is_new_or_moved(), may_be_affected.clone()]),
            Cel::all([
                Cel::new("oldObject != null"),
                Cel::any([changes_record, Cel::all([changes_labels, relabelled])]),
            ]),
        ]);
        Self {
            mutate: Cel::all([not_exempt.clone(), may_be_affected]),
            validate: Cel::all([not_exempt.clone(), validate]),
        }
    }

    /// For an entry beside the main one, which sends all else that an update can need.
    fn by_label(mutate: Cel) -> Self {
        Self { validate: Cel::all([is_new_or_moved(), mutate.clone()]), mutate }
    }
}

impl Shrinkable for NotExempt<'_> {
    fn shrink(&mut self, max_bytes: usize) -> bool {
        self.0.shrink(max_bytes, CelField::Namespace.subject(), Approximation::Under)
    }

    fn to_cel(&self) -> Cel {
        CelField::Namespace.to_cel(&self.0, Approximation::Under).not()
    }
}

/// True of every request whose sender a `users` or `groups` rule names.
fn named_users(policy: &Policy) -> RuleSet<'_> {
    RuleSet::at_least([
        RuleTests::of_field(CelField::User, (&policy.named_users).into()),
        RuleTests::of_field(CelField::Group, (&policy.named_groups).into()),
    ])
}

fn record(object: &str) -> String {
    format!("{object}.metadata.?annotations[?{}]", cel::literal(ADMITTED_FOR_ANNOTATION))
}

fn has_record() -> Cel {
    Cel::new(format!("{}.hasValue()", record("object")))
}

/// Whether the request decides where the scheduler may put the pod. A bound pod is judged by its
/// node, whatever an update changes.
fn is_new_or_moved() -> Cel {
    let is_changed = Cel::exists_among(
        &["tolerations", "affinity", "nodeSelector", "schedulingGates"],
        "f",
        Cel::new("object.spec[?f] != oldObject.spec[?f]"),
    );
    Cel::any([
        Cel::new("request.operation == 'CREATE'"),
        Cel::all([Cel::new("!has(object.spec.nodeName)"), is_changed]),
    ])
}

fn is_sent_by(users: &[String]) -> Cel {
    Cel::is_one_of("request.userInfo.username", users.iter().map(String::as_str))
}
