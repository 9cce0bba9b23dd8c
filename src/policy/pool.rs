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
pub struct Guard {
    pub mode: Mode,
    pub on_trespass: OnTrespass,
    pub taints: Vec<PoolTaint>,
    pub allow: Vec<Rule>,
}

impl Guard {
    /// The listed taints that stop a pod.
    pub fn barriers(&self) -> impl Iterator<Item = TaintPattern<'_>> + Clone {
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
    pub guard: Guard,
    pub route: Vec<Rule>,
    pub placement: Placement,
    pub extra_tolerations: Vec<Toleration<'static>>,
    /// Whether one of its rules matches every pod.
    pub is_open: bool,
}

impl Pool {
    /// Whether anyone is kept out.
    pub fn is_reserved(&self) -> bool {
        let has_barrier = self.guard.barriers().next().is_some();
        !self.is_open && (has_barrier || self.guard.on_trespass == OnTrespass::Fence)
    }

    /// Whether the node has the pool's labels.
    pub fn selects(&self, node: &Node) -> bool {
        self.nodes.as_ref().is_some_and(|nodes| nodes.matches(&node.labels))
    }

    /// Whether the taint is one of the pool's barriers.
    pub fn lists(&self, taint: &Taint) -> bool {
        self.guard.barriers().any(|barrier| barrier.describes(taint))
    }

    /// Whether the node is tainted as this pool's but lacks its labels, so that no affinity can
    /// tell it apart. `unexplained` comes from [`super::Policy::unexplained_taints`].
    pub fn has_stray(&self, node: &Node, unexplained: &[&Taint]) -> bool {
        unexplained.iter().any(|taint| self.lists(taint)) && self.taints(node)
    }

    /// Whether the node carries all of the pool's barriers.
    pub fn taints(&self, node: &Node) -> bool {
        self.guard.barriers().all(|barrier| node.barriers().any(|taint| barrier.describes(taint)))
    }

    /// Every toleration that a routed pod gets.
    pub fn tolerations(&self) -> impl Iterator<Item = &Toleration<'static>> {
        self.guard.taints.iter().map(|listed| &listed.toleration).chain(&self.extra_tolerations)
    }
}

impl PartialEq for Pool {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

/// The control plane or a pool.
#[derive(Clone, Copy, Debug)]
pub enum Area<'p> {
    ControlPlane(&'p ControlPlane),
    Pool(&'p Pool),
}

impl<'p> Area<'p> {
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
    pub fn guard(self) -> &'p Guard {
        match self {
            Self::ControlPlane(control_plane) => &control_plane.guard,
            Self::Pool(pool) => &pool.guard,
        }
    }
}

impl PartialEq for Area<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Display for Area<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ControlPlane(_) => f.write_str("control-plane nodes"),
            Self::Pool(pool) => write!(f, "the nodes of pool \"{}\"", pool.name),
        }
    }
}
