//! Pools, and what they share with the control plane.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ControlPlane, Rule};
use crate::api::{LabelSelector, Node, Taint, TaintPattern, Toleration};

/// How far poolguard acts on what it finds. Ordered from the mildest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
pub enum Mode {
    /// Change nothing; only log and annotate the audit event.
    Audit,
    /// Route, but warn instead of denying or fencing.
    Warn,
    /// Patch and deny.
    #[default]
    Enforce,
}

/// What happens to an outsider that could land on a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum OnTrespass {
    /// Refuse it.
    #[default]
    Deny,
    /// Admit it with required node affinity away from the pool.
    Fence,
}

/// How firmly routed pods are held to their pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Required,
    Preferred { weight: i32 },
}

/// A taint that the policy lists. With no value it stands for any value.
#[derive(Debug)]
pub struct PoolTaint {
    pub taint: Taint,
    /// The narrowest toleration that matches whatever the taint stands for.
    pub toleration: Toleration<'static>,
}

impl PoolTaint {
    pub(super) fn new(taint: Taint) -> Self {
        Self { toleration: Toleration::of(&taint), taint }
    }

    /// The taints that it stands for.
    pub fn pattern(&self) -> TaintPattern<'_> {
        let exact = self.taint.exactly();
        TaintPattern { value: exact.value.filter(|value| !value.is_empty()), ..exact }
    }
}

/// How a set of nodes keeps outsiders away.
#[derive(Debug)]
pub struct Protection {
    pub mode: Mode,
    pub on_trespass: OnTrespass,
    pub taints: Vec<PoolTaint>,
    pub allow: Vec<Rule>,
}

impl Protection {
    /// The listed taints that stop a pod.
    pub fn blocking_taints(&self) -> impl Iterator<Item = TaintPattern<'_>> + Clone {
        self.taints.iter().filter(|listed| listed.taint.effect.blocks()).map(PoolTaint::pattern)
    }
}

/// One entry of `pools`.
#[derive(Debug)]
pub struct Pool {
    /// Its position in the policy.
    pub index: usize,
    pub name: String,
    /// `None` for a pool that is open to all and only adds tolerations.
    pub nodes: Option<LabelSelector>,
    pub protection: Protection,
    pub route: Vec<Rule>,
    pub placement: Placement,
    pub extra_tolerations: Vec<Toleration<'static>>,
    /// Whether one of its rules matches every pod.
    pub is_open: bool,
}

impl Pool {
    /// Whether anyone is kept out.
    pub fn is_reserved(&self) -> bool {
        let has_blocking_taint = self.protection.blocking_taints().next().is_some();
        !self.is_open && (has_blocking_taint || self.protection.on_trespass == OnTrespass::Fence)
    }

    /// Whether the node has the pool's labels.
    pub fn selects(&self, node: &Node) -> bool {
        self.nodes.as_ref().is_some_and(|nodes| nodes.matches(&node.labels))
    }

    /// Whether the taint is one of the pool's barriers.
    pub fn lists(&self, taint: &Taint) -> bool {
        self.protection.blocking_taints().any(|blocking_taint| blocking_taint.describes(taint))
    }

    /// Whether the node is tainted as this pool's but lacks its labels, so that no affinity can
    /// tell it apart. `unexplained` comes from [`super::Policy::unexplained_taints`].
    pub fn is_unlabelled_node(&self, node: &Node, unexplained: &[&Taint]) -> bool {
        unexplained.iter().any(|taint| self.lists(taint)) && self.taints(node)
    }

    /// Whether the node carries all of the pool's barriers.
    pub fn taints(&self, node: &Node) -> bool {
        self.protection.blocking_taints().all(|blocking_taint| {
            node.blocking_taints().any(|taint| blocking_taint.describes(taint))
        })
    }

    /// Every toleration that a routed pod gets.
    pub fn tolerations(&self) -> impl Iterator<Item = &Toleration<'static>> {
        self.protection
            .taints
            .iter()
            .map(|listed| &listed.toleration)
            .chain(&self.extra_tolerations)
    }
}

impl PartialEq for Pool {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

/// The control plane or a pool.
#[derive(Clone, Copy, Debug)]
pub enum ProtectedNodes<'p> {
    ControlPlane(&'p ControlPlane),
    Pool(&'p Pool),
}

impl<'p> ProtectedNodes<'p> {
    /// The name that the control plane goes by, which no pool may take.
    pub const CONTROL_PLANE: &'static str = "controlPlane";

    /// The name in the policy.
    pub fn name(self) -> &'p str {
        match self {
            Self::ControlPlane(_) => Self::CONTROL_PLANE,
            Self::Pool(pool) => &pool.name,
        }
    }

    /// How it keeps outsiders away.
    pub fn protection(self) -> &'p Protection {
        match self {
            Self::ControlPlane(control_plane) => &control_plane.protection,
            Self::Pool(pool) => &pool.protection,
        }
    }
}

impl PartialEq for ProtectedNodes<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Display for ProtectedNodes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ControlPlane(_) => f.write_str("control-plane nodes"),
            Self::Pool(pool) => write!(f, "the nodes of pool \"{}\"", pool.name),
        }
    }
}
