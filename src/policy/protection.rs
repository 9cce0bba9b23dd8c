//! What a pool and the control plane have in common: the settings that keep outsiders away.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ControlPlane, Pool, Rule};
use crate::api::{Node, Taint, TaintEffect, TaintPattern, Toleration};

/// How far poolguard acts on what it finds. Ordered from the mildest.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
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

/// A taint that the policy lists. With no value it stands for any value.
#[derive(Clone, Debug)]
pub struct PoolTaint {
    pub taint: Taint,
    /// The narrowest toleration that matches whatever the taint stands for.
    pub toleration: Toleration<'static>,
}

impl PoolTaint {
    pub(super) fn new(taint: Taint) -> Self {
        Self { toleration: Toleration::of(&taint), taint }
    }

    /// For a `NoExecute` taint, the same as `NoSchedule`, which keeps pods off and evicts none.
    pub fn substitute(&self) -> Option<Taint> {
        (self.taint.effect == TaintEffect::NoExecute)
            .then(|| Taint { effect: TaintEffect::NoSchedule, ..self.taint.clone() })
    }

    /// Whether the node has that substitute.
    pub fn has_substitute_on(&self, node: &Node) -> bool {
        let substitute = TaintPattern { effect: Some(TaintEffect::NoSchedule), ..self.pattern() };
        self.taint.effect == TaintEffect::NoExecute
            && node.taints.iter().any(|taint| substitute.describes(taint))
    }

    /// The taints that it stands for.
    pub fn pattern(&self) -> TaintPattern<'_> {
        let exact = self.taint.exactly();
        TaintPattern { value: exact.value.filter(|value| !value.is_empty()), ..exact }
    }
}

/// How a set of nodes keeps outsiders away.
#[derive(Clone, Debug)]
pub struct Protection {
    pub mode: Mode,
    pub on_trespass: OnTrespass,
    pub taints: Vec<PoolTaint>,
    pub allow: Vec<Rule>,
}

impl Protection {
    /// The listed taints that keep a pod off: `NoSchedule` and `NoExecute`.
    pub fn blocking_taints(&self) -> impl Iterator<Item = TaintPattern<'_>> + Clone {
        self.taints.iter().filter(|listed| listed.taint.effect.blocks()).map(PoolTaint::pattern)
    }

    /// The node's lasting taints that keep a pod off. A listed one lasts, even if it looks transient.
    pub fn blocking_taints_on<'n>(&self, node: &'n Node) -> impl Iterator<Item = &'n Taint> {
        node.taints.iter().filter(|taint| {
            taint.effect.blocks()
                && (!taint.is_transient()
                    || self.blocking_taints().any(|listed| listed.describes(taint)))
        })
    }
}

/// The nodes of the control plane or of one pool, as a target that a pod may be kept off.
#[derive(Clone, Copy, Debug)]
pub enum ProtectedNodes<'p> {
    ControlPlane(&'p ControlPlane),
    Pool(&'p Pool),
}

impl<'p> ProtectedNodes<'p> {
    /// The name that the control plane goes by, which no pool may take.
    pub const CONTROL_PLANE: &'static str = "controlPlane";

    /// As verdicts name it.
    pub fn name(self) -> &'p str {
        match self {
            Self::ControlPlane(_) => Self::CONTROL_PLANE,
            Self::Pool(pool) => &pool.name,
        }
    }

    /// Its name in the policy, which is another for a `perNamespaceLabel`.
    pub fn entry_name(self) -> &'p str {
        if let Self::Pool(pool) = self { pool.entry_name() } else { Self::CONTROL_PLANE }
    }

    /// A name alone would not do, since a pool for a label's value may get that of another entry.
    pub fn identity(self) -> (Option<usize>, &'p str) {
        (if let Self::Pool(pool) = self { Some(pool.index) } else { None }, self.name())
    }

    /// The rules that let pods in: its routes, and then its `allow` list.
    pub fn rules(self) -> impl Iterator<Item = &'p Rule> {
        let route = if let Self::Pool(pool) = self { &pool.route[..] } else { &[] };
        route.iter().chain(&self.protection().allow)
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
        self.identity() == other.identity()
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
