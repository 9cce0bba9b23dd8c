//! A policy, which serializes as its file is written.

use serde::Serialize;

use super::{Labels, Node, ROLES, Rule, Selector, Taint};

/// The name that the control plane goes by among the pools.
pub const CONTROL_PLANE: &str = "controlPlane";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Mode {
    Enforce,
    Warn,
    Audit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum OnTrespass {
    Deny,
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Placement {
    Required,
    Preferred,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub mode: Mode,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exempt: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Rule>,
    pub control_plane: ControlPlane,
    pub pools: Vec<Pool>,
}

impl Policy {
    /// The policy's file.
    pub fn text(&self) -> String {
        let fields = serde_json::to_string(self).unwrap();
        format!(
            r#"{{"apiVersion":"poolguard.dev/v1alpha1","kind":"PlacementPolicy",{}"#,
            &fields[1..]
        )
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == name)
    }

    /// The mode of the pool of this name, or of the control plane.
    pub fn mode_of(&self, name: &str) -> Mode {
        self.pool(name).map_or(self.control_plane.mode, |pool| pool.mode).unwrap_or(self.mode)
    }

    pub fn enforces(&self, name: &str) -> bool {
        self.mode_of(name) == Mode::Enforce
    }

    /// The same policy with one mode throughout.
    pub fn in_mode(&self, mode: Mode) -> Self {
        let mut policy = Self { mode, ..self.clone() };
        policy.control_plane.mode = None;
        policy.pools.iter_mut().for_each(|pool| pool.mode = None);
        policy
    }

    pub fn pools_selecting(&self, labels: &Labels) -> impl Iterator<Item = &Pool> {
        self.pools.iter().filter(|pool| pool.selects(labels))
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    pub enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_trespass: Option<OnTrespass>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Rule>,
}

impl ControlPlane {
    /// Whether the node has a control-plane label or taint.
    pub fn includes(&self, node: &Node) -> bool {
        let marks_the_node = |taint: &Taint| {
            ROLES.contains(&taint.key) || self.taints.iter().any(|listed| listed.describes(taint))
        };
        self.enabled && (node.roles().next().is_some() || node.taints.iter().any(marks_the_node))
    }

    /// An untainted node is open, unless the policy says `Fence`.
    pub fn protects(&self, node: &Node) -> bool {
        self.includes(node) && (node.is_tainted() || self.on_trespass == Some(OnTrespass::Fence))
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// `None` for a pool that is open to all and only adds tolerations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Selector>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub route: Vec<Rule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_trespass: Option<OnTrespass>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spill: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_taints: Option<bool>,
}

impl Pool {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.nodes.as_ref().is_some_and(|nodes| nodes.matches(labels))
    }

    pub fn is_required(&self) -> bool {
        self.nodes.is_some() && self.placement != Some(Placement::Preferred)
    }

    /// The taints that its nodes may have: the listed ones, and the controller's substitutes.
    pub fn possible_taints(&self) -> impl Iterator<Item = Taint> {
        let is_kept = self.nodes.is_some() && self.keep_taints != Some(false);
        let substitutes =
            self.taints.iter().filter(move |_| is_kept).map(|taint| taint.substitute());
        self.taints.iter().copied().chain(substitutes)
    }

    pub fn blocking_taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter().filter(|taint| taint.blocks())
    }

    /// Whether it keeps anyone out.
    pub fn is_reserved(&self) -> bool {
        let has_taints = self.blocking_taints().next().is_some();
        (has_taints || self.on_trespass == Some(OnTrespass::Fence))
            && !self.route.iter().chain(&self.allow).any(Rule::matches_every_pod)
    }

    /// Whether this taint of a node is one of the pool's blocking taints.
    pub fn lists(&self, taint: &Taint) -> bool {
        self.blocking_taints().any(|listed| listed.describes(taint))
    }

    /// Whether the pool has blocking taints, and the node has all of them.
    pub fn has_its_taints_on(&self, node: &Node) -> bool {
        let is_on_node = |listed: &Taint| node.taints.iter().any(|taint| listed.describes(taint));
        self.blocking_taints().next().is_some() && self.blocking_taints().all(is_on_node)
    }
}
