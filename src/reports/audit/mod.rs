//! Checks a cluster's pods, workloads and nodes against a policy.

mod nodes;
mod restarts;
mod unused;
mod workloads;

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::expiry::{self, ExpiryNotice};
use super::formatting::unlisted_notes;
use super::pool_usage::{self, Accelerators, PoolUsage};
use super::{present_pools, workload_pods};
use crate::admission::{ClusterView, Context};
use crate::policy::{LabelPools, Policy, ProtectedNodes};
use crate::snapshot::{ClusterSnapshot, Reference};
use restarts::Restarts;
use unused::UnusedRules;

/// What was found, worst first, with each workload's findings together.
#[derive(Serialize)]
pub struct AuditReport<'s> {
    pub pools: Vec<PoolRow<'s>>,
    pub findings: Vec<AuditFinding>,
    /// What could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct PoolRow<'s> {
    /// `None` for the nodes that are in no pool.
    pub name: Option<String>,
    pub nodes: usize,
    pub pods: usize,
    pub accelerators: Accelerators<'s>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditFinding {
    pub kind: FindingKind,
    /// Whether it is no broken guarantee, open door or denial.
    pub is_note: bool,
    /// `None` for a finding about nodes or the policy.
    pub workload: Option<Reference>,
    pub pool: Option<String>,
    pub message: String,
    pub pods: Vec<String>,
    pub nodes: Vec<String>,
    /// Alternatives, of which one is enough.
    pub fixes: Vec<Fix>,
}

/// Ordered from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    /// A pod runs on a node where the policy does not let it.
    Misplaced,
    /// The workload's next pod would be denied.
    Denied,
    /// The verdict on its next pod depends on an object that the snapshot lacks, or on its operator.
    Undecided,
    /// A DaemonSet does not tolerate the taints of the pool that it selects.
    NoPods,
    /// Its next pod would be steered away from the nodes that its pods run on.
    Moved,
    MissingRuntimeClass,
    MissingTaint,
    MissingLabel,
    OpenControlPlane,
    EmptyPool,
    /// An `allow` rule expires within a week.
    ExpiringAllow,
    ExpiredAllow,
    UnusedAllow,
    UnusedExempt,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Fix {
    pub action: String,
    #[serde(flatten)]
    pub method: Option<FixMethod>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FixMethod {
    /// YAML to merge into the policy, or to take out of it.
    Policy(String),
    Command(String),
}

/// The same word as in JSON.
impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl AuditFinding {
    fn new(kind: FindingKind, pool: Option<&str>, message: String, fixes: Vec<Fix>) -> Self {
        let (pool, pods, nodes) = (pool.map(str::to_owned), Vec::new(), Vec::new());
        let is_fault = matches!(
            kind,
            FindingKind::Misplaced
                | FindingKind::Denied
                | FindingKind::NoPods
                | FindingKind::MissingRuntimeClass
                | FindingKind::MissingTaint
                | FindingKind::OpenControlPlane
        );
        Self { kind, is_note: !is_fault, workload: None, pool, message, pods, nodes, fixes }
    }
}

impl Fix {
    fn by(action: impl Into<String>, method: FixMethod) -> Self {
        Self { action: action.into(), method: Some(method) }
    }

    fn manual(action: impl Into<String>) -> Self {
        Self { action: action.into(), method: None }
    }
}

/// [`ClusterSnapshot::index_nodes`] must have been called with this policy. `install_namespace` is
/// exempt whether or not the policy lists it. With `only_namespace`, the workloads of other
/// namespaces are left out.
pub fn audit<'s>(
    policy: &Policy,
    snapshot: &'s ClusterSnapshot,
    install_namespace: &str,
    only_namespace: Option<&str>,
) -> AuditReport<'s> {
    let cluster = ClusterView::given(&snapshot.store);
    let (mut unused, mut by_workload) = (UnusedRules::in_policy(policy, cluster.now()), Vec::new());
    let (workloads, mut by_top) = (workload_pods::of(snapshot), BTreeMap::<_, Vec<_>>::new());
    for (name, workload) in &workloads {
        if !policy.exempts(&name.namespace)
            && only_namespace.is_none_or(|only| *only == *name.namespace)
        {
            by_top.entry(snapshot.top_owner_of(name)).or_default().push((name, workload));
        }
    }
    let restarts = Restarts::new(snapshot);
    for (top, members) in by_top {
        let context = Context { policy, cluster: &cluster, namespace: &top.namespace };
        let found = workloads::findings(context, snapshot, &restarts, top, members, &mut unused);
        by_workload.extend(Some(found).filter(|found| !found.is_empty()));
    }
    by_workload.sort_by_key(|found| found.first().map(|worst| worst.kind));
    let made = LabelPools::default();
    let pools = present_pools::of(policy, snapshot, &made);
    let mut other_findings = nodes::findings(policy, &pools, snapshot);
    other_findings.extend(expiry::notices(policy, cluster.now()).map(expiry_finding));
    if only_namespace.is_none() {
        let finished = snapshot.finished.iter().flat_map(|finished| &finished.pods);
        for (name, record) in
            finished.unique_by(|(name, record)| (&name.namespace, record.interned.spec_identity()))
        {
            let context = Context { policy, cluster: &cluster, namespace: &name.namespace };
            record.interned.pod().iter().for_each(|pod| unused.remove_matching(context, pod));
        }
        other_findings.extend(unused.findings(policy, snapshot, install_namespace));
    }
    other_findings.sort_by_key(|finding| finding.kind);
    AuditReport {
        notes: unlisted_notes(snapshot),
        pools: pool_usage::of(policy, &pools, snapshot).into_iter().map(row).collect(),
        findings: by_workload.into_iter().flatten().chain(other_findings).collect(),
    }
}

fn row<'s>((target, usage): (Option<ProtectedNodes<'_>>, PoolUsage<'s>)) -> PoolRow<'s> {
    let PoolUsage { nodes, pods, accelerators, .. } = usage;
    PoolRow {
        name: target.map(|target| target.name().into()),
        nodes: nodes.len(),
        pods,
        accelerators,
    }
}

fn expiry_finding(notice: ExpiryNotice<'_>) -> AuditFinding {
    let (kind, action) = match notice.has_expired {
        true => (FindingKind::ExpiredAllow, "Remove it, since it matches nothing."),
        false => {
            (FindingKind::ExpiringAllow, "Move its pods before then, or give it a later date.")
        }
    };
    let message = format!("The allow rule on {} {notice}.", notice.rule.place);
    AuditFinding::new(
        kind,
        notice.target.map(ProtectedNodes::name),
        message,
        vec![Fix::manual(action)],
    )
}
