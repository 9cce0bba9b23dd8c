//! Every answer to "is this node in that pool?".
//!
//! A pool names labels and taints, and a real node may have either without the other:
//!
//! | The node has | It is called | Routed pods go there | Outsiders are kept off |
//! |---|---|---|---|
//! | Labels and taints | a member | yes | yes |
//! | Labels, but not all the taints | a mistainted node | yes | yes |
//! | Taints that no pool's labels explain | an unlabelled node | no | yes |

use super::{
    ControlPlane, LabelPools, OnTrespass, Policy, Pool, PoolTaint, ProtectedNodes,
    is_control_plane_key,
};
use crate::api::{Node, Taint, is_node_state_key};

/// A node's blocking taints that belong to none of the pools whose labels it has.
pub struct UnexplainedTaints<'n>(Vec<&'n Taint>);

impl Policy {
    /// The pools whose labels the node may have, and the reserved ones whose taints it may.
    pub fn pools_near<'p>(&'p self, node: &Node, made: &'p LabelPools) -> Vec<&'p Pool> {
        let entries = self.pools_found(|index, found| index.by_node(node, found));
        if entries.iter().all(|entry| entry.scope.is_none()) {
            return entries;
        }
        entries.into_iter().flat_map(|entry| made.on_node(entry, node)).collect()
    }

    /// Pools may share a taint. A pod that `is_allowed` in one of them may use a node that has only
    /// that taint, so for that pod the taint counts as explained.
    pub fn unexplained_taints<'n>(
        &self,
        node: &'n Node,
        made: &LabelPools,
        is_allowed: impl Fn(&Pool) -> bool,
    ) -> UnexplainedTaints<'n> {
        let near = self.pools_near(node, made);
        let by_labels =
            |taint| near.iter().any(|pool| pool.is_blocked_by(taint) && pool.selects(node));
        let by_rule = |taint| {
            self.pools
                .iter()
                .chain(near.iter().copied())
                .any(|pool| pool.is_blocked_by(taint) && is_allowed(pool))
        };
        let listable = node
            .taints
            .iter()
            .filter(|taint| taint.effect.blocks() && !is_node_state_key(&taint.key));
        UnexplainedTaints(listable.filter(|taint| !by_labels(taint) && !by_rule(taint)).collect())
    }

    /// The reserved pools and the control plane that keep outsiders off the node. `is_allowed` is as
    /// for [`Self::unexplained_taints`].
    pub fn protecting<'p>(
        &'p self,
        node: &Node,
        made: &'p LabelPools,
        is_allowed: impl Fn(&Pool) -> bool,
    ) -> impl Iterator<Item = ProtectedNodes<'p>> {
        let unexplained = self.unexplained_taints(node, made, is_allowed);
        let near = self.pools_near(node, made);
        let pools = near
            .into_iter()
            .filter(move |pool| pool.is_reserved() && pool.protects(node, &unexplained));
        let control_plane =
            self.control_plane.iter().filter(|control_plane| control_plane.protects(node));
        pools.map(ProtectedNodes::Pool).chain(control_plane.map(ProtectedNodes::ControlPlane))
    }
}

impl Pool {
    /// Whether the node has the pool's labels, and so is where routed pods go.
    pub fn selects(&self, node: &Node) -> bool {
        self.nodes.as_ref().is_some_and(|nodes| nodes.matches(&node.labels))
    }

    /// Whether the node has the pool's labels but lacks one of its blocking taints.
    pub fn is_mistainted_node(&self, node: &Node) -> bool {
        self.selects(node) && !self.is_fully_tainted(node)
    }

    /// Whether the node is tainted as this pool's but lacks its labels, so that no affinity can
    /// tell it apart.
    pub fn is_unlabelled_node(&self, node: &Node, unexplained: &UnexplainedTaints<'_>) -> bool {
        unexplained.0.iter().any(|taint| self.is_blocked_by(taint)) && self.is_fully_tainted(node)
    }

    /// Whether outsiders are kept off the node for this pool's sake, if the pool is reserved.
    pub fn protects(&self, node: &Node, unexplained: &UnexplainedTaints<'_>) -> bool {
        self.selects(node) || self.is_unlabelled_node(node, unexplained)
    }

    /// Whether the controller has given the node a `NoSchedule` substitute for each taint it lacks.
    pub fn is_kept_by_substitutes(&self, node: &Node) -> bool {
        let is_there = |listed: &PoolTaint| {
            listed.has_substitute_on(node)
                || node.taints.iter().any(|taint| listed.pattern().describes(taint))
        };
        self.keeps_taints
            && self
                .protection
                .taints
                .iter()
                .filter(|listed| listed.taint.effect.blocks())
                .all(is_there)
    }

    /// Whether the taint is one of the pool's blocking taints.
    pub fn is_blocked_by(&self, taint: &Taint) -> bool {
        self.protection.blocking_taints().any(|listed| listed.describes(taint))
    }

    fn is_fully_tainted(&self, node: &Node) -> bool {
        let mut listed = self.protection.blocking_taints();
        listed.all(|listed| node.taints.iter().any(|taint| listed.describes(taint)))
    }
}

impl ControlPlane {
    /// Whether the node has a control-plane label or taint.
    pub fn includes(&self, node: &Node) -> bool {
        let marks_it = |taint: &Taint| {
            is_control_plane_key(&taint.key)
                || self.protection.taints.iter().any(|listed| listed.pattern().describes(taint))
        };
        self.roles_of(node).next().is_some() || node.taints.iter().any(marks_it)
    }

    /// Whether outsiders are kept off the node. An untainted one is open, as on a one-node cluster.
    pub fn protects(&self, node: &Node) -> bool {
        let is_tainted = self.protection.blocking_taints_on(node).next().is_some();
        self.includes(node) && (is_tainted || self.protection.on_trespass == OnTrespass::Fence)
    }
}

impl ProtectedNodes<'_> {
    /// Whether a report counts the node under this name. A pool with no labels is known by its taints.
    pub fn counts(self, node: &Node) -> bool {
        match self {
            Self::ControlPlane(control_plane) => control_plane.includes(node),
            Self::Pool(pool) if pool.nodes.is_some() => pool.selects(node),
            Self::Pool(pool) => node.taints.iter().any(|taint| pool.is_blocked_by(taint)),
        }
    }
}
