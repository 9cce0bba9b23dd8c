//! `allow` and `exempt` entries that match nothing, and so wait for whoever takes the name.

use std::collections::BTreeSet;

use super::{Finding, FindingKind, Fix, Means};
use crate::admission::{Setting, Standing};
use crate::api::Pod;
use crate::policy::{ALWAYS_EXEMPT, Area, Names, Policy, Rule};
use crate::reports::phrasing::yaml_list;
use crate::snapshot::Census;

/// The `allow` rules that no pod has matched so far.
pub struct Unused<'p>(Vec<(Area<'p>, &'p Rule)>);

impl<'p> Unused<'p> {
    /// A rule for users or groups matches people, who are not in a census.
    pub fn in_policy(policy: &'p Policy) -> Self {
        let areas = policy.all_areas();
        let rules = areas.flat_map(|area| area.guard().allow.iter().map(move |rule| (area, rule)));
        Self(rules.filter(|(_, rule)| !rule.names_callers() && !rule.matches_every_pod()).collect())
    }

    pub fn note(&mut self, setting: Setting<'_>, pod: &Pod<'_>) {
        let is_near = |(_, rule): &(_, &Rule)| {
            rule.namespaces.as_ref().is_none_or(|own| own.contains(setting.namespace))
        };
        if self.0.iter().any(is_near)
            && let Some(standing) = Standing::of(setting, pod)
        {
            self.0.retain(|(_, rule)| !standing.may_match(rule));
        }
    }

    pub fn findings(self, policy: &Policy, census: &Census, implied: &str) -> Vec<Finding> {
        let allow = |(area, rule): (Area<'_>, &Rule)| {
            let message = format!(
                "The allow rule on line {}, for {area}, matches no pod or workload that is judged.",
                rule.line
            );
            let fields =
                [("namespaces", &rule.namespaces), ("serviceAccounts", &rule.service_accounts)];
            let lists = fields.into_iter().filter_map(|(key, names)| {
                Some(format!("{key}: {}", yaml_list(names.as_ref()?.entries())))
            });
            let written = itertools::join(
                lists
                    .chain(rule.namespace_selector.iter().map(|_| "namespaceSelector: ...".into())),
                ", ",
            );
            let fix =
                Fix::by("Correct it, or remove it.", Means::Policy(format!("- {{{written}}}")));
            Finding::new(FindingKind::UnusedAllow, Some(area.name()), message, vec![fix])
        };
        let namespaces: BTreeSet<_> = census.namespaces().chain([ALWAYS_EXEMPT, implied]).collect();
        let is_unused = |entry: &String| {
            let pattern = Names::from_iter([&**entry]);
            !namespaces.iter().any(|namespace| pattern.contains(namespace))
        };
        let exempt = |entry: String| {
            let message = format!(
                "The exempt entry \"{entry}\" matches no namespace. Whoever creates one gets past the policy."
            );
            let fix = Fix::by(
                "Correct it, or remove it.",
                Means::Policy(format!("exempt: {}", yaml_list([entry]))),
            );
            Finding::new(FindingKind::UnusedExempt, None, message, vec![fix])
        };
        self.0
            .into_iter()
            .map(allow)
            .chain(policy.exempt_namespaces().entries().filter(is_unused).map(exempt))
            .collect()
    }
}
