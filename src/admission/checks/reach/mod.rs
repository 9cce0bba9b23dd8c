//! Finds the ways in which a pod could land on a pool's nodes or on the control plane.
//!
//! Reads `tolerations`, `nodeSelector`, required node affinity and `nodeName`.

mod control_plane;
mod pool;

pub use control_plane::excludes_a_role;

use crate::admission::cluster_view::{LookupError, NodeIndex};
use crate::admission::context::PodContext;
use crate::admission::placement::{MutatedPlacement, NodePin};
use crate::api::{LabelSelector, Node, RequiredNodeAffinity, Taint, TaintPattern};
use crate::policy::{Mode, ProtectedNodes, UnexplainedTaints};

/// One way onto protected nodes that is open to the pod.
pub struct AccessPath<'a> {
    /// The taints that guard it, all of which the pod tolerates.
    pub taints: Vec<TaintPattern<'a>>,
    pub to: Destination<'a>,
}

/// Where an access path leads.
pub enum Destination<'a> {
    /// Nodes with these labels, present or future.
    Labelled(&'a LabelSelector),
    /// The same, through a node that lacks the pool's taints, which is not the author's fault.
    Mistainted(&'a LabelSelector),
    /// A node with the protected taints but not the labels.
    Unlabelled(&'a Node),
    /// A node that the pod names.
    Named(&'a Node),
    /// Nodes that could not be looked up, and so count as protected.
    Unknown(LookupError),
}

/// Finds the access paths that are open to one placement.
pub struct Reach<'c, 'a> {
    context: &'c PodContext<'a>,
    placement: &'c MutatedPlacement<'a>,
    /// The nodes that the pod names, if it is pinned.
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

    /// The pools and the control plane that need a closer look: those enforced in this mode, less
    /// the pod's own pools and those that the index rules out.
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

    /// Empty if the pod cannot land there.
    pub fn paths(&self, target: ProtectedNodes<'a>) -> Vec<AccessPath<'a>> {
        match &self.placement.pin {
            None => self.paths_with(&self.placement.affinity, target),
            Some(pin) => self.path_to_named_node(pin, target).into_iter().collect(),
        }
    }

    /// A pinned pod is judged by the nodes that it names, and a node that cannot be looked up
    /// counts as protected. `nodeName` skips the scheduler, so naming a protected node is enough. A
    /// pin by affinity still goes through the scheduler, so it takes the tolerations too: a
    /// DaemonSet's pod that is pinned to a GPU node and does not tolerate it just stays Pending.
    fn path_to_named_node(
        &self,
        pin: &NodePin<'_>,
        target: ProtectedNodes<'a>,
    ) -> Option<AccessPath<'a>> {
        let mut protected = self.named.iter().filter_map(|named| match (named, target) {
            (Err(error), _) => Some(Err(error)),
            (Ok((node, _)), ProtectedNodes::ControlPlane(control_plane)) => {
                control_plane.protects(node).then_some(Ok(*node))
            }
            (Ok((node, unexplained)), ProtectedNodes::Pool(pool)) => {
                pool.protects(node, unexplained).then_some(Ok(*node))
            }
        });
        protected.find_map(|node| {
            let taints_of = |paths: Vec<AccessPath<'a>>| {
                paths.into_iter().map(|path| path.taints).reduce(|a, b| [a, b].concat())
            };
            let taints = match (pin, node) {
                (NodePin::Direct(_), _) => Vec::new(),
                (NodePin::ByAffinity(_), Ok(node)) if self.placement.fits(node) => {
                    blocking_taints(node).collect()
                }
                // The node may yet lose the taint, or gain the label, that stands in the way. Then
                // it would be like any other node of the target.
                (NodePin::ByAffinity(_), Ok(_)) => {
                    taints_of(self.paths_with(&self.placement.affinity, target))?
                }
                (NodePin::ByAffinity(_), Err(_)) => {
                    taints_of(self.paths_with(&RequiredNodeAffinity::unrestricted(), target))?
                }
            };
            let to =
                node.map_or_else(|error| Destination::Unknown(error.clone()), Destination::Named);
            Some(AccessPath { taints, to })
        })
    }

    /// The paths that are open to a pod with these tolerations and this affinity.
    fn paths_with(
        &self,
        affinity: &RequiredNodeAffinity<'_>,
        target: ProtectedNodes<'a>,
    ) -> Vec<AccessPath<'a>> {
        match target {
            ProtectedNodes::Pool(pool) => self.paths_to_pool(affinity, pool),
            ProtectedNodes::ControlPlane(control_plane) => {
                self.paths_to_control_plane(affinity, control_plane)
            }
        }
    }

    /// Whether the pod tolerates all these taints.
    fn passes<'t>(&self, mut taints: impl Iterator<Item = TaintPattern<'t>>) -> bool {
        taints.all(|taint| self.placement.tolerates(taint))
    }
}

fn unexplained_taints<'n>(context: &PodContext<'_>, node: &'n Node) -> UnexplainedTaints<'n> {
    context
        .policy
        .unexplained_taints(node, |pool| context.is_allowed(ProtectedNodes::Pool(pool)) == Ok(true))
}

fn blocking_taints(node: &Node) -> impl Iterator<Item = TaintPattern<'_>> {
    node.blocking_taints().map(Taint::exactly)
}
