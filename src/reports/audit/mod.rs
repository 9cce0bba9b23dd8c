//! Holds a cluster's pods, workloads and nodes against a policy.

mod nodes;
mod table;
mod unused;
mod workloads;

use serde::Serialize;

pub use table::{AcceleratorUsage, PoolRow};

use super::workload_pods;
use crate::admission::{ClusterView, Context};
use crate::policy::Policy;
use crate::snapshot::{ClusterSnapshot, Reference};
use unused::UnusedRules;

/// What was found, worst first, with each workload's findings together.
#[derive(Serialize)]
pub struct AuditReport {
    pub pools: Vec<PoolRow>,
    pub findings: Vec<AuditFinding>,
}

#[derive(Serialize)]
pub struct AuditFinding {
    pub kind: FindingKind,
    /// `None` for a finding about nodes or the policy.
    pub workload: Option<Reference>,
    pub pool: Option<String>,
    pub message: String,
    pub pods: Vec<String>,
    pub nodes: Vec<String>,
    /// Alternatives.
    pub fixes: Vec<Fix>,
}

/// Ordered from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Misplaced,
    Denied,
    Undecided,
    Moved,
    MissingTaint,
    MissingLabel,
    OpenControlPlane,
    EmptyPool,
    UnusedAllow,
    UnusedExempt,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Fix {
    pub action: String,
    #[serde(flatten)]
    pub means: Option<FixMethod>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FixMethod {
    /// YAML to merge into the policy, or to take out of it.
    Policy(String),
    Command(String),
}

impl AuditFinding {
    fn new(kind: FindingKind, pool: Option<&str>, message: String, fixes: Vec<Fix>) -> Self {
        let (pool, pods, nodes) = (pool.map(str::to_owned), Vec::new(), Vec::new());
        Self { kind, workload: None, pool, message, pods, nodes, fixes }
    }
}

impl Fix {
    fn by(action: impl Into<String>, means: FixMethod) -> Self {
        Self { action: action.into(), means: Some(means) }
    }

    fn by_hand(action: impl Into<String>) -> Self {
        Self { action: action.into(), means: None }
    }
}

/// The census's nodes must be sorted by this policy. `implied` is exempt without being written in
/// it. With `only`, the workloads of other namespaces are left out.
pub fn audit(
    policy: &Policy,
    snapshot: &ClusterSnapshot,
    install_namespace: &str,
    only: Option<&str>,
) -> AuditReport {
    let facts = ClusterView::given(&snapshot.store);
    let (mut unused, mut groups) = (UnusedRules::in_policy(policy), Vec::new());
    for (name, workload) in workload_pods::of(snapshot) {
        if policy.exempts(&name.namespace) || only.is_some_and(|only| *only != *name.namespace) {
            continue;
        }
        let context = Context { policy, cluster: &facts, namespace: &name.namespace };
        let found = workloads::findings(context, snapshot, &name, &workload, &mut unused);
        groups.extend(Some(found).filter(|found| !found.is_empty()));
    }
    groups.sort_by_key(|found| found.first().map(|worst| worst.kind));
    let mut rest = nodes::findings(policy, snapshot);
    if only.is_none() {
        rest.extend(unused.findings(policy, snapshot, install_namespace));
    }
    rest.sort_by_key(|finding| finding.kind);
    AuditReport {
        pools: table::rows(policy, snapshot),
        findings: groups.into_iter().flatten().chain(rest).collect(),
    }
}
