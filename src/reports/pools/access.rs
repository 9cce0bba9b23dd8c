//! Which pools each namespace may use.
//!
//! Namespaces that have the same rules share a row, and a pool for each value of a label is one column. So the matrix
//! grows with the policy, not with namespaces times pools.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;

use super::PoolSummary;
use super::rules::{RuleKind, RuleSummary, Rules};
use crate::admission::{ClusterView, Context};
use crate::policy::{Mode, Policy, ProtectedNodes, Rule};
use crate::snapshot::ClusterSnapshot;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceAccess<'s> {
    pub namespaces: Vec<&'s str>,
    #[serde(flatten)]
    pub rights: Rights,
    /// Each of those namespaces that has a pool of its own by `perNamespaceLabel`, with that pool.
    pub own_pools: Vec<(&'s str, String)>,
}

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rights {
    /// Whether its pods are not judged, and may use any node.
    pub is_exempt: bool,
    /// Whether the default pool takes its pods that have no `Required` pool.
    pub uses_default_pool: bool,
    /// Whether its pods may also use the nodes that nothing reserves.
    pub uses_open_nodes: bool,
    pub grants: Vec<Grant>,
}

/// A rule by which the namespace's pods get into a pool.
#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The pool's entry.
    pub pool: String,
    /// A position in the report's `rules`.
    pub rule: usize,
    pub is_for_every_pod: bool,
}

impl NamespaceAccess<'_> {
    /// Those of the report's rules that lead to the pool. A route of a `perNamespaceLabel` leads only to a namespace's own.
    pub fn rules_for<'r>(
        &self,
        pool: &PoolSummary<'_>,
        rules: &'r [RuleSummary],
    ) -> impl Iterator<Item = &'r RuleSummary> {
        let is_own = pool.value.is_none()
            || self.own_pools.iter().any(|(_, own)| Some(own) == pool.name.as_ref());
        let grants =
            self.rights.grants.iter().filter(|grant| Some(&grant.pool) == pool.entry.as_ref());
        grants
            .filter_map(|grant| rules.get(grant.rule))
            .filter(move |rule| is_own || rule.by == RuleKind::Allow)
    }

    pub fn may_use(&self, pool: &PoolSummary<'_>, rules: &[RuleSummary]) -> bool {
        let Rights { is_exempt, uses_default_pool, uses_open_nodes, .. } = self.rights;
        is_exempt
            || uses_default_pool && pool.is_default
            || uses_open_nodes && !pool.is_reserved
            || self.rules_for(pool, rules).next().is_some()
    }
}

pub(super) fn of<'s>(
    policy: &Policy,
    snapshot: &'s ClusterSnapshot,
    rules: &Rules,
    only_namespace: Option<&'s str>,
) -> Vec<NamespaceAccess<'s>> {
    let cluster = ClusterView::given(&snapshot.store);
    let mut rows = IndexMap::<_, (Vec<_>, Vec<_>)>::new();
    for namespace in only_namespace
        .map_or_else(|| snapshot.namespaces().collect(), |only| BTreeSet::from([only]))
    {
        let context = Context { policy, cluster: &cluster, namespace };
        let (namespaces, own_pools) = rows.entry(rights(context, rules)).or_default();
        namespaces.push(namespace);
        let own = policy.pools_per_label().filter_map(|(entry, _)| context.own_pool(entry));
        own_pools.extend(own.map(|pool| (namespace, pool.name.clone())));
    }
    rows.into_iter()
        .map(|(rights, (namespaces, own_pools))| NamespaceAccess { namespaces, rights, own_pools })
        .collect()
}

fn rights(context: Context<'_>, rules: &Rules) -> Rights {
    let Context { policy, namespace, .. } = context;
    if policy.exempts(namespace) {
        return Rights { is_exempt: true, ..Rights::default() };
    }
    let grant = |target: ProtectedNodes<'_>, rule: &Rule| {
        Some(Grant {
            pool: target.name().into(),
            rule: rules.position_of(rule)?,
            is_for_every_pod: context.matches_every_pod(rule),
        })
    };
    let is_free = context.holder().is_none();
    let control_plane =
        policy.control_plane.iter().filter(|_| is_free).map(ProtectedNodes::ControlPlane);
    let of_control_plane = control_plane.flat_map(|target| {
        policy
            .allow_rules_of(target)
            .filter(|rule| context.may_match(rule))
            .filter_map(move |rule| grant(target, rule))
    });
    let of_pools = context.rules_by_pool().flat_map(|(pool, rules)| {
        rules.filter_map(move |rule| grant(ProtectedNodes::Pool(pool), rule))
    });
    // A pool with no labels only adds tolerations, and is in no index of namespaces.
    let without_labels = policy.pools.iter().filter(|pool| pool.nodes.is_none()).flat_map(|pool| {
        pool.route
            .iter()
            .filter(|rule| context.may_match(rule))
            .filter_map(move |rule| grant(ProtectedNodes::Pool(pool), rule))
    });
    let has_a_default =
        policy.default_pool().is_some_and(|pool| pool.protection.mode > Mode::Audit);
    Rights {
        is_exempt: false,
        uses_default_pool: is_free && has_a_default,
        uses_open_nodes: is_free && !has_a_default,
        grants: of_control_plane.chain(of_pools).chain(without_labels).collect(),
    }
}
