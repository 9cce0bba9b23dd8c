//! Every rule of a policy, in words and with a number.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::admission::Context;
use crate::policy::{Policy, ProtectedNodes, Rule, VALUE};
use crate::reports::rule_text::{RestOfRule, namespaces_of};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleSummary {
    /// The entry that it is in. `None` for a top-level rule, which holds in all.
    pub pool: Option<String>,
    pub by: RuleKind,
    /// Whom it matches, in words. `$(value)` stands for that of a pool.
    pub pods: String,
    pub place: String,
    pub expires: Option<Timestamp>,
    pub has_expired: bool,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleKind {
    Route,
    Allow,
}

pub(super) struct Rules {
    pub summaries: Vec<RuleSummary>,
    positions: HashMap<*const Rule, usize>,
}

impl Rules {
    /// The routes, and then the `allow` rules. With `only`, just those for that namespace, and with no other's name.
    pub fn of(policy: &Policy, now: Timestamp, only: Option<Context<'_>>) -> Self {
        let routes = policy.pools.iter().flat_map(|pool| {
            pool.route
                .iter()
                .map(move |rule| (RuleKind::Route, Some(ProtectedNodes::Pool(pool)), rule))
        });
        let allow = policy.all_allow_rules().map(|(target, rule)| (RuleKind::Allow, target, rule));
        let (mut summaries, mut positions) = (Vec::new(), HashMap::new());
        for (by, target, rule) in
            routes.chain(allow).filter(|(.., rule)| only.is_none_or(|only| only.may_match(rule)))
        {
            let mut rest = RestOfRule::of(rule);
            rest.conditions.remove("expires");
            if let (RuleKind::Route, Some(ProtectedNodes::Pool(pool))) = (by, target)
                && let Some((label, requirements)) =
                    pool.per_label().zip(rest.conditions.get_mut("namespaceSelector"))
            {
                requirements.retain(|requirement| *requirement != format!("{} Exists", label.key));
                requirements.insert(0, format!("{}={VALUE}", label.key));
            }
            let own =
                only.filter(|_| rule.namespaces().is_some_and(|names| !names.is_everything()));
            let namespaces =
                own.map_or_else(|| namespaces_of(rule), |only| vec![only.namespace.into()]);
            positions.insert(std::ptr::from_ref(rule), summaries.len());
            summaries.push(RuleSummary {
                pool: target.map(|target| target.name().into()),
                by,
                pods: rest.describe_pods(&namespaces, str::to_owned),
                place: rule.place.to_string(),
                expires: rule.expires(),
                has_expired: rule.expires().is_some_and(|moment| moment <= now),
                reason: rest.reason,
            });
        }
        Self { summaries, positions }
    }

    pub fn position_of(&self, rule: &Rule) -> Option<usize> {
        self.positions.get(&std::ptr::from_ref(rule)).copied()
    }
}
