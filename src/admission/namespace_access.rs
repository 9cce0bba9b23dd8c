//! What the policy's rules say of a namespace, before any pod of it is read.

use super::Context;
use crate::api::WorkMeter;
use crate::policy::{Condition, ConditionInput, Mode, Placement, Pool, ProtectedNodes, Rule};

impl<'a> Context<'a> {
    /// For an entry with `perNamespaceLabel`, its pool for the namespace's value, if that has one. Any other is its own.
    pub fn own_pool(self, entry: &'a Pool) -> Option<&'a Pool> {
        let Some(label) = entry.per_label() else { return Some(entry) };
        let value = label.value_of(self.cluster.namespace_labels(self.namespace).ok()?)?;
        Some(self.cluster.label_pools.for_value(entry, value))
    }

    /// Whether the namespace lacks a `perNamespaceLabel`, which it may have been given an instant ago.
    pub(super) fn lacks_a_label(self) -> bool {
        self.policy.pools_per_label().any(|(entry, _)| self.own_pool(entry).is_none())
    }

    /// Whether a rule lets in every pod of the namespace, so that none need be read.
    pub(super) fn allows_every_pod(self, target: ProtectedNodes<'_>) -> bool {
        target.rules().chain(&self.policy.allow).any(|rule| self.matches_every_pod(rule))
    }

    /// The pools of nodes with a rule that some pod of the namespace could match, whoever sends it.
    pub(super) fn pools_open_to_some_pod(self) -> impl Iterator<Item = &'a Pool> {
        let open =
            self.rules_by_pool().filter_map(|(entry, mut rules)| rules.next().and(Some(entry)));
        open.map(move |entry| self.own_pool(entry).unwrap_or(entry))
    }

    /// Entries of `pools`, each with those of its rules and the top-level ones that take some pod of the namespace there.
    pub fn rules_by_pool(self) -> impl Iterator<Item = (&'a Pool, impl Iterator<Item = &'a Rule>)> {
        let pools = match self.policy.allow.iter().any(|rule| self.may_match(rule)) {
            true => self.policy.pools.iter().filter(|pool| pool.nodes.is_some()).collect(),
            false => self.indexed_pools(),
        };
        let holder = self.holder_among(&pools);
        pools.into_iter().map(move |pool| {
            let is_past_the_hold = move |rule: &&Rule| {
                holder.is_none_or(|holder| {
                    pool.placement == Placement::Required
                        && (pool.index <= holder.index
                            || holder.spills
                            || !rule.applies_in_every_namespace())
                })
            };
            let allow = self
                .policy
                .allow_rules_of(ProtectedNodes::Pool(pool))
                .take_while(move |_| holder.is_none());
            let rules = pool.route.iter().filter(is_past_the_hold).chain(allow);
            (pool, rules.filter(move |rule| self.may_match(rule)))
        })
    }

    /// The first pool that takes the whole namespace, which keeps its pods to their candidates.
    pub fn holder(self) -> Option<&'a Pool> {
        self.holder_among(&self.indexed_pools())
    }

    fn holder_among(self, pools: &[&'a Pool]) -> Option<&'a Pool> {
        pools.iter().copied().find(|pool| {
            pool.placement == Placement::Required
                && pool.protection.mode > Mode::Audit
                && pool.route.iter().any(|rule| self.matches_every_pod(rule))
        })
    }

    fn indexed_pools(self) -> Vec<&'a Pool> {
        let labels = || self.cluster.namespace_labels(self.namespace).ok();
        self.policy.pools_found(|index, found| index.by_namespace(self.namespace, labels, found))
    }

    /// Whether some pod of the namespace could match the rule, whoever sends it.
    pub fn may_match(self, rule: &Rule) -> bool {
        !rule.reads(ConditionInput::User)
            && rule.conditions().iter().all(|condition| self.meets(condition) != Some(false))
    }

    pub fn matches_every_pod(self, rule: &Rule) -> bool {
        rule.conditions().iter().all(|condition| self.meets(condition) == Some(true))
    }

    /// Whether the namespace is known to meet the condition. `None` if that depends on the pod.
    fn meets(self, condition: &Condition) -> Option<bool> {
        self.cluster.work.spend(WorkMeter::LOOKUP);
        match condition {
            Condition::Namespaces(names) => Some(names.contains(self.namespace)),
            Condition::NamespaceSelector(selector) => Some(
                self.cluster
                    .namespace_labels(self.namespace)
                    .is_ok_and(|labels| selector.matches(labels)),
            ),
            Condition::Expires(moment) => Some(self.cluster.now() < *moment),
            _ => None,
        }
    }
}
