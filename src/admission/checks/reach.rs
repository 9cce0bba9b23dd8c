//! A pod reaches an area if it tolerates the taints there and does not exclude the labels.
//!
//! Reads `tolerations`, `nodeSelector`, required node affinity and `nodeName`.

use crate::admission::cluster_view::{ControlPlaneNode, LookupError, NodeIndex};
use crate::admission::context::PodContext;
use crate::admission::placement::{MutatedPlacement, NodePin};
use crate::api::{
    LabelSelector, Node, RequiredNodeAffinity, Taint, TaintPattern, is_transient_key,
};
use crate::policy::{ControlPlane, Mode, OnTrespass, Pool, ProtectedNodes, UnexplainedTaints};

/// One way into an area that is open to the pod.
pub struct AccessPath<'a> {
    /// The taints that guard it, all of which the pod tolerates.
    pub taints: Vec<TaintPattern<'a>>,
    pub to: Destination<'a>,
}

pub enum Destination<'a> {
    /// Nodes with these labels, present or future.
    Labelled(&'a LabelSelector),
    /// The same, reached through a member that lacks the pool's taints. That is no author's fault.
    Mistainted(&'a LabelSelector),
    /// A node with the area's taints but not its labels.
    Unlabelled(&'a Node),
    /// A node that the pod names.
    Named(&'a Node),
    /// Nodes that could not be looked up, and so count as protected.
    Unknown(LookupError),
}

/// Finds the entrances that are open to one draft.
pub struct Reach<'c, 'a> {
    context: &'c PodContext<'a>,
    placement: &'c MutatedPlacement<'a>,
    /// The nodes that the pod names, each with the taints that make it a stray for this pod.
    named: Vec<Result<(&'a Node, UnexplainedTaints<'a>), LookupError>>,
}

impl<'c, 'a> Reach<'c, 'a> {
    pub fn of(context: &'c PodContext<'a>, placement: &'c MutatedPlacement<'a>) -> Self {
        let look_up = |name: &&str| {
            context.cluster.node(name).map(|node| (node, unexplained_taints(context, node)))
        };
        Self {
            context,
            placement,
            named: placement.pin.iter().flat_map(NodePin::names).map(look_up).collect(),
        }
    }

    /// The areas down to `level` that are not the pod's own, less those that it surely cannot reach.
    pub fn candidate_targets(&self, mode: Mode) -> Vec<ProtectedNodes<'a>> {
        let Self { context, placement, named } = self;
        let pools = context.policy.pools_found(|index, found| {
            if placement.pin.is_none() {
                index.by_tolerations(&placement.tolerations, found);
                if self.may_use_mistainted_nodes() {
                    found.extend(
                        context
                            .cluster
                            .node_index()
                            .ok()
                            .flatten()
                            .into_iter()
                            .flat_map(NodeIndex::pools_with_mistainted_nodes),
                    );
                }
            }
            for node in named {
                match node {
                    Ok((node, _)) => index.by_node(node, found),
                    Err(_) => return found.extend(0..context.policy.pools.len()),
                }
            }
        });
        let pools = pools.into_iter().filter(|pool| pool.is_reserved()).map(ProtectedNodes::Pool);
        let protected_nodes =
            pools.chain(context.policy.control_plane.iter().map(ProtectedNodes::ControlPlane));
        protected_nodes
            .filter(|target| target.protection().mode >= mode && !context.belongs_to(*target))
            .collect()
    }

    /// Empty if the pod cannot land in the area.
    pub fn paths(&self, target: ProtectedNodes<'a>) -> Vec<AccessPath<'a>> {
        match &self.placement.pin {
            None => self.through(&self.placement.affinity, target),
            Some(pin) => self.pinned(pin, target).into_iter().collect(),
        }
    }

    fn pinned(&self, pin: &NodePin<'_>, target: ProtectedNodes<'a>) -> Option<AccessPath<'a>> {
        let mut suspects = self.named.iter().filter_map(|named| match (named, target) {
            (Err(error), _) => Some(Err(error)),
            (Ok((node, _)), ProtectedNodes::ControlPlane(own)) => {
                own.protects(node).then_some(Ok(*node))
            }
            (Ok((node, unexplained)), ProtectedNodes::Pool(pool)) => {
                pool.protects(node, unexplained).then_some(Ok(*node))
            }
        });
        suspects.find_map(|suspect| {
            let taints_of = |paths: Vec<AccessPath<'a>>| {
                paths.into_iter().map(|one| one.taints).reduce(|a, b| [a, b].concat())
            };
            let taints = match (pin, suspect) {
                (NodePin::Direct(_), _) => Vec::new(),
                (NodePin::ByAffinity(_), Ok(node)) if self.placement.fits(node) => {
                    blocking_taints(node).collect()
                }
                // The node may yet lose the taint, or gain the label, that stands in the way.
                (NodePin::ByAffinity(_), Ok(_)) => {
                    taints_of(self.through(&self.placement.affinity, target))?
                }
                (NodePin::ByAffinity(_), Err(_)) => {
                    taints_of(self.through(&RequiredNodeAffinity::unrestricted(), target))?
                }
            };
            let to = suspect
                .map_or_else(|error| Destination::Unknown(error.clone()), Destination::Named);
            Some(AccessPath { taints, to })
        })
    }

    fn through(
        &self,
        affinity: &RequiredNodeAffinity<'_>,
        target: ProtectedNodes<'a>,
    ) -> Vec<AccessPath<'a>> {
        match target {
            ProtectedNodes::Pool(pool) => self.pool(affinity, pool),
            ProtectedNodes::ControlPlane(control_plane) => {
                self.control_plane(affinity, control_plane)
            }
        }
    }

    /// A pool takes all of its taints.
    fn pool(&self, affinity: &RequiredNodeAffinity<'_>, pool: &'a Pool) -> Vec<AccessPath<'a>> {
        let Some(nodes) = &pool.nodes else { return Vec::new() };
        let path = |to| AccessPath { taints: pool.protection.blocking_taints().collect(), to };
        if !self.passes(pool.protection.blocking_taints()) {
            return self.mistainted_node(affinity, pool, nodes).into_iter().collect();
        }
        let is_open = |node: &&Node| {
            self.passes(blocking_taints(node))
                && affinity.matches(node)
                && pool.is_unlabelled_node(node, &unexplained_taints(self.context, node))
        };
        let stray = match self.context.cluster.node_index() {
            Ok(node_index) => node_index
                .and_then(|known| known.unlabelled_nodes(pool).find(is_open))
                .map(Destination::Unlabelled),
            Err(error) => Some(Destination::Unknown(error)),
        };
        let labelled = affinity.overlaps(nodes).then_some(Destination::Labelled(nodes));
        labelled.into_iter().chain(stray).map(path).collect()
    }

    /// A member with other taints than the policy says is open to whoever tolerates those. One with
    /// none is open to all, but a DaemonSet would make a pod for it and see that denied for ever.
    fn mistainted_node(
        &self,
        affinity: &RequiredNodeAffinity<'_>,
        pool: &'a Pool,
        nodes: &'a LabelSelector,
    ) -> Option<AccessPath<'a>> {
        let is_daemon_set = self.context.is_daemon_set();
        if !self.may_use_mistainted_nodes() {
            return None;
        }
        let is_open = |node: &&Node| {
            (is_daemon_set || node.blocking_taints().next().is_some())
                && self.passes(blocking_taints(node))
                && affinity.matches(node)
        };
        let node = self.context.cluster.node_index().ok()??.mistainted_nodes(pool).find(is_open)?;
        Some(AccessPath {
            taints: blocking_taints(node).collect(),
            to: Destination::Mistainted(nodes),
        })
    }

    fn may_use_mistainted_nodes(&self) -> bool {
        self.context.is_daemon_set()
            || self.placement.tolerations.iter().any(|one| !is_transient_key(&one.key))
    }

    /// The control plane takes any one of its taints, or all those of a real node.
    fn control_plane(
        &self,
        affinity: &RequiredNodeAffinity<'_>,
        own: &'a ControlPlane,
    ) -> Vec<AccessPath<'a>> {
        let node_index = self.context.cluster.node_index();
        let known = node_index.as_ref().ok().copied().flatten();
        let mut paths = Vec::new();
        if !(self.context.is_daemon_set() && avoids_known_roles(affinity, own, known)) {
            for role in &own.roles {
                let Some(namesake) = role.taint else { continue };
                let taints = own.protection.blocking_taints().chain([namesake]);
                let open = taints.filter(|taint| {
                    self.placement.tolerates(*taint) && affinity.overlaps(&role.nodes)
                });
                paths.extend(open.map(|taint| AccessPath {
                    taints: vec![taint],
                    to: Destination::Labelled(&role.nodes),
                }));
            }
        }
        for real @ ControlPlaneNode { node, .. } in
            known.into_iter().flat_map(NodeIndex::control_plane)
        {
            if self.passes(blocking_taints(node))
                && own.protects(node)
                && may_select(affinity, real)
            {
                let role = own.roles_of(node).next();
                let to = role.map_or(Destination::Unlabelled(node), |role| {
                    Destination::Labelled(&role.nodes)
                });
                paths.push(AccessPath { taints: blocking_taints(node).collect(), to });
            }
        }
        if let Err(error) = node_index {
            let lasting =
                self.placement.tolerations.iter().filter(|one| !is_transient_key(&one.key));
            let taints: Vec<_> = lasting
                .map(|one| TaintPattern { key: &one.key, value: None, effect: None })
                .collect();
            if !taints.is_empty() || own.protection.on_trespass == OnTrespass::Fence {
                paths.push(AccessPath { taints, to: Destination::Unknown(error) });
            }
        }
        paths
    }

    fn passes<'t>(&self, mut taints: impl Iterator<Item = TaintPattern<'t>>) -> bool {
        taints.all(|taint| self.placement.tolerates(taint))
    }
}

/// Whether the pod excludes at least one control-plane label.
pub fn excludes_a_role(affinity: &RequiredNodeAffinity<'_>, control_plane: &ControlPlane) -> bool {
    control_plane.roles.iter().any(|role| !affinity.overlaps(&role.nodes))
}

/// Enough for a DaemonSet, whose pods are each judged by their node later.
fn avoids_known_roles(
    affinity: &RequiredNodeAffinity<'_>,
    own: &ControlPlane,
    node_index: Option<&NodeIndex>,
) -> bool {
    match node_index.map(NodeIndex::control_plane).filter(|nodes| nodes.len() > 0) {
        Some(mut nodes) => !nodes.any(|real| may_select(affinity, real)),
        None => excludes_a_role(affinity, own),
    }
}

fn may_select(affinity: &RequiredNodeAffinity<'_>, real: &ControlPlaneNode) -> bool {
    real.peers
        .as_ref()
        .map_or_else(|| affinity.matches(&real.node), |peers| affinity.overlaps(peers))
}

/// Pools may share a taint, and a pod that is welcome in one may use a node that has only that.
fn unexplained_taints<'n>(context: &PodContext<'_>, node: &'n Node) -> UnexplainedTaints<'n> {
    context
        .policy
        .unexplained_taints(node, |pool| context.is_allowed(ProtectedNodes::Pool(pool)) == Ok(true))
}

fn blocking_taints(node: &Node) -> impl Iterator<Item = TaintPattern<'_>> {
    node.blocking_taints().map(Taint::exactly)
}
