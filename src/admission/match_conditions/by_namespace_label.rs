//! Routes with a `namespaceSelector`. CEL cannot see a namespace's labels, so these get webhook
//! entries of their own, each with one requirement as its `namespaceSelector`.

use indexmap::IndexMap;

use super::budget::Shrinkable;
use super::cel::Cel;
use super::name_set::NameSet;
use super::rule::RuleTests;
use super::rule_set::RuleSet;
use crate::admission::ExtendedResourceNames;
use crate::api::{Operator, Requirement};
use crate::policy::{Policy, Pool, Rule};

/// The API server tests each webhook entry against each pod.
pub const MAX_LABEL_ENTRIES: usize = 16;

/// The routes of one such entry.
pub(super) struct LabelledRoutes<'p> {
    /// Every namespace that one of the routes selects meets it.
    pub requirement: Requirement<'static>,
    /// The taint keys of their pools, which a pod tolerates once it is routed.
    pub taint_keys: NameSet<'p>,
    routes: RuleSet<'p>,
}

/// A policy's routes, by the webhook entry that tests them.
pub(super) struct RoutesByEntry<'p> {
    pub main: RuleSet<'p>,
    pub labelled: Vec<LabelledRoutes<'p>>,
    /// Whether some routes got no entry, so that the main one tests them in every namespace.
    pub lacks_entries: bool,
}

impl<'p> RoutesByEntry<'p> {
    /// `In` requirements on one key share an entry.
    pub fn new(policy: &'p Policy, device_classes: &ExtendedResourceNames) -> Self {
        let (mut main, mut groups) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
        for pool in &policy.pools {
            for rule in &pool.route {
                let Some(requirement) = narrowest_requirement(rule) else {
                    main.extend(RuleTests::of_route(rule, device_classes));
                    continue;
                };
                let unless_shared =
                    (requirement.operator != Operator::In).then(|| requirement.to_string());
                groups.entry((&*requirement.key, unless_shared)).or_default().push((
                    pool,
                    rule,
                    requirement,
                ));
            }
        }
        let mut labelled: Vec<_> = groups
            .values()
            .filter_map(|routes| LabelledRoutes::new(routes, device_classes))
            .collect();
        // Without an entry, a route that tests nothing else would send every pod.
        labelled.sort_by_key(|entry| !entry.routes.is_always_true());
        let left_over = labelled.split_off(MAX_LABEL_ENTRIES.min(labelled.len()));
        main.extend(left_over.iter().flat_map(|entry| entry.routes.rules()).cloned());
        Self { main: RuleSet::at_least(main), labelled, lacks_entries: !left_over.is_empty() }
    }
}

impl<'p> LabelledRoutes<'p> {
    fn new(
        routes: &[(&'p Pool, &'p Rule, &Requirement<'static>)],
        device_classes: &ExtendedResourceNames,
    ) -> Option<Self> {
        let (_, _, first) = routes.first()?;
        let values = routes.iter().flat_map(|(_, _, requirement)| &requirement.values);
        let taints = routes.iter().flat_map(|(pool, _, _)| pool.protection.blocking_taints());
        Some(Self {
            requirement: Requirement { values: values.cloned().collect(), ..(*first).clone() },
            taint_keys: taints.map(|taint| taint.key).collect(),
            routes: RuleSet::at_least(
                routes.iter().flat_map(|(_, rule, _)| RuleTests::of_route(rule, device_classes)),
            ),
        })
    }
}

impl Shrinkable for LabelledRoutes<'_> {
    fn shrink(&mut self, max_bytes: usize) -> bool {
        let is_too_long = self.selector_bytes() > max_bytes;
        if is_too_long && self.requirement.operator == Operator::In {
            self.requirement.operator = Operator::Exists;
            self.requirement.values.clear();
        } else if is_too_long {
            // `NotIn` selects more namespaces with fewer values, and needs one.
            let count = self.requirement.values.len() * max_bytes / self.selector_bytes();
            self.requirement.values.truncate(count.max(1));
        }
        self.routes.shrink(max_bytes) || is_too_long
    }

    fn to_cel(&self) -> Cel {
        self.routes.to_cel()
    }

    fn selector_bytes(&self) -> usize {
        self.requirement.values.iter().map(|value| value.len() + "\"\",".len()).sum()
    }
}

fn narrowest_requirement(rule: &Rule) -> Option<&Requirement<'static>> {
    rule.namespace_selector()?.requirements().iter().min_by_key(|requirement| {
        (requirement.operator != Operator::In, requirement.operator != Operator::Exists)
    })
}
