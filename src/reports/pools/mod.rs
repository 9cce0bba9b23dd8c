//! For each pool: its nodes, who may enter and by which rule, and who is there.

mod access;
mod page;
mod rules;

use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

pub use access::{Grant, NamespaceAccess};
pub use rules::{RuleKind, RuleSummary};

use super::audit::{AuditFinding, AuditReport, FindingKind};
use super::pool_usage::{self, PoolUsage};
use super::present_pools;
use crate::admission::{ClusterView, Context};
use crate::policy::{LabelPools, Mode, Policy, ProtectedNodes};
use crate::snapshot::ClusterSnapshot;
use rules::Rules;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolsReport<'s> {
    pub time: Timestamp,
    /// The one namespace that it is about, if it is not about all.
    pub namespace: Option<&'s str>,
    pub pools: Vec<PoolSummary<'s>>,
    pub rules: Vec<RuleSummary>,
    pub access: Vec<NamespaceAccess<'s>>,
    /// Those of `audit` that are not notes.
    pub findings: Vec<AuditFinding>,
    pub notes: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolSummary<'s> {
    /// `None` for the nodes that are in no pool.
    pub name: Option<String>,
    /// Its name in the policy, by which rules and grants go.
    pub entry: Option<String>,
    /// That of its `perNamespaceLabel`.
    pub value: Option<String>,
    pub mode: Option<Mode>,
    /// Whether anyone is kept out.
    pub is_reserved: bool,
    pub is_default: bool,
    pub selector: Option<String>,
    pub taints: Vec<String>,
    pub misplaced_pods: usize,
    #[serde(flatten)]
    pub usage: PoolUsage<'s>,
}

/// `audited` is what [`super::audit::audit`] found with the policy enforced, and for the same `only_namespace`.
pub fn pools<'s>(
    policy: &Policy,
    snapshot: &'s ClusterSnapshot,
    audited: AuditReport<'_>,
    only_namespace: Option<&'s str>,
) -> PoolsReport<'s> {
    let (made, time) = (LabelPools::default(), Timestamp::now());
    let cluster = ClusterView::given(&snapshot.store);
    let rules = Rules::of(
        policy,
        time,
        only_namespace.map(|namespace| Context { policy, cluster: &cluster, namespace }),
    );
    let access = access::of(policy, snapshot, &rules, only_namespace);
    let misplaced =
        audited.findings.iter().filter(|finding| finding.kind == FindingKind::Misplaced);
    let misplaced = misplaced
        .map(|finding| (finding.pool.as_deref(), finding.pods.len()))
        .into_grouping_map()
        .sum();
    let summary = |(target, mut usage): (Option<ProtectedNodes<'_>>, PoolUsage<'s>)| {
        usage.namespaces.retain(|name, _| only_namespace.is_none_or(|only| only == *name));
        let Some(target) = target else { return PoolSummary { usage, ..PoolSummary::default() } };
        let pool = if let ProtectedNodes::Pool(pool) = target { Some(pool) } else { None };
        PoolSummary {
            name: Some(target.name().into()),
            entry: Some(target.entry_name().into()),
            value: pool.and_then(|pool| pool.value()).map(str::to_owned),
            mode: Some(target.protection().mode),
            is_reserved: pool.is_none_or(|pool| pool.is_reserved()),
            is_default: pool.is_some_and(|pool| pool.is_default),
            selector: pool.and_then(|pool| Some(pool.nodes.as_ref()?.to_string())),
            taints: pool
                .iter()
                .flat_map(|pool| &pool.protection.taints)
                .map(|listed| listed.taint.to_string())
                .collect(),
            misplaced_pods: misplaced.get(&Some(target.name())).copied().unwrap_or(0),
            usage,
        }
    };
    let present = present_pools::of(policy, snapshot, &made);
    let mut pools =
        pool_usage::of(policy, &present, snapshot).into_iter().map(summary).collect_vec();
    if let Some(own) = only_namespace.and(access.first()) {
        pools.retain(|pool| {
            own.may_use(pool, &rules.summaries) || !pool.usage.namespaces.is_empty()
        });
    }
    let is_shown = |finding: &AuditFinding| {
        !finding.is_note && (only_namespace.is_none() || finding.workload.is_some())
    };
    PoolsReport {
        time,
        namespace: only_namespace,
        pools,
        access,
        rules: rules.summaries,
        findings: audited.findings.into_iter().filter(is_shown).collect(),
        notes: audited.notes,
    }
}
