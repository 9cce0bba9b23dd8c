//! Holds a cluster's pods, workloads and nodes against a policy.

mod nodes;
mod table;
mod unused;
mod workloads;

use serde::Serialize;

pub use table::{Accelerator, PoolRow};

use super::workload_pods;
use crate::admission::{Facts, Setting};
use crate::policy::Policy;
use crate::snapshot::{Census, Reference};
use unused::Unused;

/// What was found, worst first, with each workload's findings together.
#[derive(Serialize)]
pub struct Audit {
    pub pools: Vec<PoolRow>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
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
    pub means: Option<Means>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Means {
    /// YAML to merge into the policy, or to take out of it.
    Policy(String),
    Command(String),
}

impl Finding {
    fn new(kind: FindingKind, pool: Option<&str>, message: String, fixes: Vec<Fix>) -> Self {
        let (pool, pods, nodes) = (pool.map(str::to_owned), Vec::new(), Vec::new());
        Self { kind, workload: None, pool, message, pods, nodes, fixes }
    }
}

impl Fix {
    fn by(action: impl Into<String>, means: Means) -> Self {
        Self { action: action.into(), means: Some(means) }
    }

    fn by_hand(action: impl Into<String>) -> Self {
        Self { action: action.into(), means: None }
    }
}

/// The census's nodes must be sorted by this policy. `implied` is exempt without being written in
/// it. With `only`, the workloads of other namespaces are left out.
pub fn audit(policy: &Policy, census: &Census, implied: &str, only: Option<&str>) -> Audit {
    let facts = Facts::given(&census.snapshot);
    let (mut unused, mut groups) = (Unused::in_policy(policy), Vec::new());
    for (name, tenant) in workload_pods::of(census) {
        if policy.exempts(&name.namespace) || only.is_some_and(|only| *only != *name.namespace) {
            continue;
        }
        let setting = Setting { policy, facts: &facts, namespace: &name.namespace };
        let found = workloads::findings(setting, census, &name, &tenant, &mut unused);
        groups.extend(Some(found).filter(|found| !found.is_empty()));
    }
    groups.sort_by_key(|found| found.first().map(|worst| worst.kind));
    let mut rest = nodes::findings(policy, census);
    if only.is_none() {
        rest.extend(unused.findings(policy, census, implied));
    }
    rest.sort_by_key(|finding| finding.kind);
    Audit {
        pools: table::rows(policy, census),
        findings: groups.into_iter().flatten().chain(rest).collect(),
    }
}
