//! What CEL can tell of one `route` or `allow` rule.
//!
//! CEL sees the request and nothing else, so some conditions cannot be tested exactly. A route is
//! over-approximated, since a pod that it may match must be sent. An `allow` rule is
//! under-approximated, since only a pod that it surely matches may be let through unseen.

use std::collections::BTreeMap;

use super::cel::{Approximation, Cel};
use super::field::CelField;
use super::name_set::NameSet;
use crate::admission::ExtendedResourceNames;
use crate::api::{DEVICE_CLASS_RESOURCE, Operator, Requirement};
use crate::policy::{Condition, NamePatterns, Rule};

/// The further requirements of a `podSelector` are not tested.
const MAX_LABEL_TESTS: usize = 4;

/// Tests that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct RuleTests<'p> {
    /// Each field has one of its names.
    pub required: BTreeMap<CelField<'p>, NameSet<'p>>,
    /// Each field has none of its names.
    pub excluded: BTreeMap<CelField<'p>, NameSet<'p>>,
}

impl<'p> RuleTests<'p> {
    pub fn of_field(field: CelField<'p>, names: NameSet<'p>) -> Self {
        Self { required: [(field, names)].into(), ..Self::default() }
    }

    /// Every pod that the route matches passes one of these.
    pub fn of_route(rule: &'p Rule, device_classes: &ExtendedResourceNames) -> Vec<Self> {
        let (mut tests, mut wanted_classes) = (Self::default(), None);
        for condition in rule.conditions() {
            match condition {
                Condition::Namespaces(names) => tests.require(CelField::Namespace, names),
                Condition::ServiceAccounts(names) => tests.require(CelField::ServiceAccount, names),
                Condition::Users(names) => tests.require(CelField::User, names),
                Condition::Groups(names) => tests.require(CelField::Group, names),
                // The amount is not read, and zero is no request.
                Condition::Resources(names) => tests.require(CelField::Resource, names),
                Condition::PodSelector(selector) => {
                    for requirement in selector.requirements().iter().take(MAX_LABEL_TESTS) {
                        tests.require_label(requirement);
                    }
                }
                // A webhook entry's own namespaceSelector narrows this down.
                Condition::NamespaceSelector(_) => {}
                Condition::Expires(_) => {}
                Condition::DeviceClasses(classes) => wanted_classes = Some(classes),
            }
        }
        let Some(classes) =
            wanted_classes.filter(|_| !tests.required.contains_key(&CelField::Resource))
        else {
            return vec![tests];
        };
        // Which class a claim is for takes a look-up, so any claim counts.
        let wanted = device_classes.iter().filter(|(class, _)| classes.contains(&class.name));
        let named = wanted.filter_map(|(_, resource)| resource.clone());
        let extended = NameSet::from_iter(named.chain([format!("{DEVICE_CLASS_RESOURCE}*")]));
        vec![
            tests.clone().and(CelField::Claim, NameSet::everything()),
            tests.and(CelField::Resource, extended),
        ]
    }

    /// Only pods that the `allow` rule matches pass these. `None` if CEL cannot be sure of any.
    pub fn of_allow(rule: &'p Rule) -> Option<Self> {
        let mut tests = Self::default();
        for condition in rule.conditions() {
            match condition {
                Condition::Namespaces(names) => tests.require(CelField::Namespace, names),
                Condition::ServiceAccounts(names) => tests.require(CelField::ServiceAccount, names),
                Condition::Users(names) => tests.require(CelField::User, names),
                Condition::Groups(names) => tests.require(CelField::Group, names),
                Condition::NamespaceSelector(_)
                | Condition::PodSelector(_)
                | Condition::Resources(_)
                | Condition::DeviceClasses(_) => return None,
                // CEL has no clock. Sending these pods ends the rule on time, even if no replica is up by then.
                Condition::Expires(_) => return None,
            }
        }
        Some(tests)
    }

    /// Every update to a pod that can change whether the route matches it passes these. `None` if
    /// no update can.
    pub fn of_relabelling(rule: &'p Rule) -> Option<Self> {
        let selector = rule.conditions().iter().find_map(|condition| match condition {
            Condition::PodSelector(selector) => Some(selector),
            // An update to a pod can change nothing that these read.
            Condition::Namespaces(_)
            | Condition::NamespaceSelector(_)
            | Condition::ServiceAccounts(_)
            | Condition::Resources(_)
            | Condition::DeviceClasses(_)
            | Condition::Users(_)
            | Condition::Groups(_)
            | Condition::Expires(_) => None,
        })?;
        let keys = selector.requirements().iter().map(|requirement| &*requirement.key).collect();
        let mut tests = Self::of_field(CelField::ChangedLabelKey, keys);
        rule.namespaces().inspect(|names| tests.require(CelField::Namespace, names));
        Some(tests)
    }

    pub fn and(mut self, field: CelField<'p>, names: NameSet<'p>) -> Self {
        self.required.insert(field, names);
        self
    }

    pub fn to_cel(&self, errs: Approximation) -> Cel {
        let required = self.required.iter().map(|(field, names)| field.to_cel(names, errs));
        let excluded = self.excluded.iter().map(|(field, names)| field.to_cel(names, errs).not());
        Cel::all(required.chain(excluded))
    }

    fn require(&mut self, field: CelField<'p>, patterns: &'p NamePatterns) {
        let always_has_a_name = matches!(field, CelField::Namespace | CelField::ServiceAccount);
        if always_has_a_name && patterns.is_everything() {
            return;
        }
        let mut names = NameSet::from(patterns);
        let common = field.subject().common.iter().copied();
        names.add(common.filter(|name| patterns.contains(name)).collect());
        self.required.insert(field, names);
    }

    /// Of several requirements on one key, one `In` or `Exists` and one of the others is kept.
    fn require_label(&mut self, requirement: &'p Requirement<'_>) {
        let values = || requirement.values.iter().map(|value| &**value).collect();
        let (tests, names) = match requirement.operator {
            Operator::In => (&mut self.required, values()),
            Operator::Exists => (&mut self.required, NameSet::everything()),
            Operator::NotIn => (&mut self.excluded, values()),
            Operator::DoesNotExist => (&mut self.excluded, NameSet::everything()),
            // A label selector has none of these.
            Operator::Gt | Operator::Lt | Operator::Unknown(_) => return,
        };
        tests.entry(CelField::Label(&requirement.key)).or_insert(names);
    }
}
