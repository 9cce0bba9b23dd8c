//! The policy being drafted, with the reason for each part. `yaml` writes it out.

use std::collections::{BTreeMap, BTreeSet};

use super::nodes::{DraftNode, DraftNodes, NodeSet};
use super::taint_purpose::{is_a_caution, is_only_about_hardware};
use crate::api::{Requirement, Taint, Toleration};
use crate::policy::ProtectedNodes;
use crate::reports::formatting::{count, short_list};
use crate::snapshot::Reference;

/// Leaves room in a pool's name for a number.
const MAX_STEM_CHARS: usize = 56;

#[derive(Default)]
pub struct DraftPolicy {
    /// Each entry, with the reason for it.
    pub exempt: BTreeMap<String, String>,
    /// The top-level `allow`.
    pub allow: Grants,
    /// The namespaces and service accounts of ordinary workloads that tolerate the control plane.
    pub careless_accounts: BTreeSet<(String, String)>,
    pub control_plane: Option<DraftProtection>,
    pub pools: Vec<DraftPool>,
    pub remarks: Vec<String>,
    /// Each warning, with the workloads that it is about.
    pub warnings: BTreeMap<String, BTreeSet<Reference>>,
}

/// For each namespace and service account, the workloads that need a rule.
pub type Grants = BTreeMap<(String, String), BTreeSet<Reference>>;

/// What a pool and the control plane have in common.
#[derive(Default)]
pub struct DraftProtection {
    pub members: NodeSet,
    pub taints: Vec<Taint>,
    /// The first says which nodes it has.
    pub remarks: Vec<String>,
    pub allow: Grants,
    /// Whole namespaces to allow, each with the reason.
    pub allowed_namespaces: BTreeMap<String, String>,
    /// Rules that are written as comments.
    pub withheld: Grants,
    /// Why it says `onTrespass: Fence`. `None` if it does not.
    pub fence_because: Option<String>,
}

#[derive(Default)]
pub struct DraftPool {
    pub name: String,
    pub protection: DraftProtection,
    pub labels: Vec<Requirement<'static>>,
    /// For taints that belong to other pools, or to none.
    pub tolerations: Vec<Toleration<'static>>,
    /// The namespaces that are routed here whole, each with the reason.
    pub namespaces: BTreeMap<String, String>,
    pub accelerator_route: AcceleratorRoute,
    /// Why the pool's placement is `Preferred`. `None` if it is `Required`.
    pub preferred_because: Option<String>,
    /// Why it says `spill: true`. `None` if it does not.
    pub spill_because: Option<String>,
}

#[derive(Default)]
pub struct AcceleratorRoute {
    pub resources: BTreeSet<String>,
    pub device_classes: BTreeSet<String>,
    /// `None` if it is open to all.
    pub namespaces: Option<BTreeSet<String>>,
}

impl DraftProtection {
    pub fn new(nodes: &DraftNodes<'_>, members: NodeSet, taints: Vec<Taint>) -> Self {
        let (planned, existing): (Vec<_>, Vec<_>) =
            nodes.among(&members).partition(|node| node.planned_by().is_some());
        let names = |nodes: &[&DraftNode<'_>]| short_list(nodes.iter().map(|node| node.name()));
        let heading = match (&existing[..], &planned[..]) {
            ([], []) => "No nodes now".into(),
            ([], _) => format!("No nodes now, from {}", names(&planned)),
            (_, []) => format!("{}: {}", count(existing.len(), "node"), names(&existing)),
            _ => format!(
                "{}, from {}: {}",
                count(existing.len(), "node"),
                names(&planned),
                names(&existing)
            ),
        };
        Self { members, taints, remarks: vec![heading], ..Self::default() }
    }

    /// Whether its taints speak only of accelerators, so that it is for whoever asks for one.
    pub fn is_for_hardware(&self) -> bool {
        !self.taints.is_empty() && self.taints.iter().all(is_only_about_hardware)
    }

    /// Whether its taints only warn pods, as of spot or arm64 nodes.
    pub fn is_a_caution(&self) -> bool {
        !self.taints.is_empty() && self.taints.iter().all(is_a_caution)
    }
}

impl AcceleratorRoute {
    pub fn takes(&self, namespace: &str) -> bool {
        !self.resources.is_empty()
            && self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
    }
}

impl DraftPolicy {
    pub fn pool(&mut self, name: &str) -> Option<&mut DraftPool> {
        self.pools.iter_mut().find(|pool| pool.name == name)
    }

    /// The pool of this name, or the control plane.
    pub fn protection(&mut self, name: &str) -> Option<&mut DraftProtection> {
        match name {
            ProtectedNodes::CONTROL_PLANE => self.control_plane.as_mut(),
            _ => self.pool(name).map(|pool| &mut pool.protection),
        }
    }

    /// Adds the pool under a valid name that is like the one it has, and that no other has.
    pub fn add_pool(&mut self, pool: DraftPool) {
        let valid = pool
            .name
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-");
        let stem: String = valid.chars().take(MAX_STEM_CHARS).collect();
        let stem = Some(stem.trim_matches(['-', '_', '.']))
            .filter(|stem| !stem.is_empty())
            .unwrap_or("pool");
        let mut names =
            [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
        let name = names
            .find(|name| self.pools.iter().all(|other| other.name != *name))
            .unwrap_or_default();
        self.pools.push(DraftPool { name, ..pool });
    }
}
