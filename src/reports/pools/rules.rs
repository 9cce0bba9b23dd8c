//! Every rule of a policy, in words and with a number.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::policy::{Policy, ProtectedNodes, Rule};
use crate::reports::rule_text::{RestOfRule, namespaces_of};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleSummary {
    /// The entry that it is in. `None` for a top-level rule, which holds in all.
    pub pool: Option<String>,
    pub by: RuleKind,
    /// Whom it matches, in words.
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
    /// The routes, and then the `allow` rules.
    pub fn of(policy: &Policy, now: Timestamp) -> Self {
        let routes = policy.pools.iter().flat_map(|pool| {
            pool.route
                .iter()
                .map(move |rule| (RuleKind::Route, Some(ProtectedNodes::Pool(pool)), rule))
        });
        let allow = policy.all_allow_rules().map(|(target, rule)| (RuleKind::Allow, target, rule));
        let (mut summaries, mut positions) = (Vec::new(), HashMap::new());
        for (by, target, rule) in routes.chain(allow) {
            let mut rest = RestOfRule::of(rule);
            rest.conditions.remove("expires");
            positions.insert(std::ptr::from_ref(rule), summaries.len());
            summaries.push(RuleSummary {
                pool: target.map(|target| target.name().into()),
                by,
                pods: rest.describe_pods(&namespaces_of(rule), str::to_owned),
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
