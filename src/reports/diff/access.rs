//! Who gains and who loses access. Rules are taken apart by namespace, so that one more name in a long list
//! shows as just that name.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::policy::{NamePatterns, Policy, Rule};
use crate::reports::rule_text::{RestOfRule, namespaces_of};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessChange {
    pub change: Direction,
    pub by: Access,
    /// Names and globs, or `*` alone.
    pub namespaces: Vec<String>,
    #[serde(flatten)]
    pub rest: RestOfRule,
    /// Whether a wider entry, on the side that lacks this one, covers the same pods.
    pub is_covered: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Gains,
    Loses,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Route,
    Allow,
    Exempt,
}

type Grants = BTreeMap<RestOfRule, BTreeSet<String>>;

pub fn of_rules(by: Access, old: &[Rule], new: &[Rule]) -> Vec<AccessChange> {
    between(by, &grants(old), &grants(new))
}

pub fn of_exempt(old: &Policy, new: &Policy) -> Vec<AccessChange> {
    let [old, new] = [old, new].map(|policy| {
        Grants::from([(RestOfRule::default(), policy.exempt_namespaces().entries().collect())])
    });
    between(Access::Exempt, &old, &new)
}

fn grants(rules: &[Rule]) -> Grants {
    let mut grants = Grants::new();
    for rule in rules {
        grants.entry(RestOfRule::of(rule)).or_default().extend(namespaces_of(rule));
    }
    grants
}

fn between(by: Access, old: &Grants, new: &Grants) -> Vec<AccessChange> {
    let (mut changes, nobody) = (Vec::new(), BTreeSet::new());
    for (change, having, lacking) in [(Direction::Gains, new, old), (Direction::Loses, old, new)] {
        for (rest, namespaces) in having {
            let others = lacking.get(rest).unwrap_or(&nobody);
            if namespaces.is_subset(others) {
                continue;
            }
            // A route that names a namespace is not the same as one for all, since it lifts a dedicated pool's hold.
            let is_as_wide = |other: &RestOfRule| {
                other.conditions == rest.conditions
                    || by != Access::Route && other.conditions.is_empty()
            };
            let wider: NamePatterns = lacking
                .iter()
                .filter(|(other, _)| is_as_wide(other))
                .flat_map(|(_, names)| names)
                .map(String::as_str)
                .filter(|name| by != Access::Route || *name != "*")
                .collect();
            let (covered, uncovered): (Vec<_>, Vec<_>) =
                namespaces.difference(others).cloned().partition(|name| wider.contains(name));
            for (namespaces, is_covered) in [(uncovered, false), (covered, true)] {
                changes.extend((!namespaces.is_empty()).then(|| AccessChange {
                    change,
                    by,
                    namespaces,
                    rest: rest.clone(),
                    is_covered,
                }));
            }
        }
    }
    changes
}
