//! Distributions taint their control planes differently, so a pod reaches the control plane if it
//! tolerates any one of the usual or listed taints, or all those of a real control-plane node.
//!
//! A toleration with no key matches every taint. If the nodes are known, it counts for the usual taints
//! only when the pod could land on a real control-plane node.

use std::cell::LazyCell;

use super::{AccessPath, Reach, ReachedNodes, blocking_taints};
use crate::admission::cluster_view::{ControlPlaneNode, NodeIndex};
use crate::api::{RequiredNodeAffinity, TaintPattern};
use crate::policy::{ControlPlane, OnTrespass};

impl<'a> Reach<'_, 'a> {
    pub(super) fn paths_to_control_plane(
        &self,
        affinity: &RequiredNodeAffinity<'_>,
        control_plane: &'a ControlPlane,
    ) -> Vec<AccessPath<'a>> {
        let node_index = self.context.cluster.node_index();
        let known = node_index.as_ref().ok().copied().flatten();
        let mut paths = Vec::new();
        if !(self.context.is_daemon_set() && avoids_known_roles(affinity, control_plane, known)) {
            let any_key_counts = LazyCell::new(|| {
                known.is_none_or(|nodes| {
                    nodes.control_plane().any(|real| self.passes_node(control_plane, real))
                })
            });
            let tolerates_usual = |taint: &TaintPattern<'_>| {
                self.placement.tolerations.iter().any(|toleration| {
                    toleration.may_tolerate(*taint)
                        && (!toleration.key.is_empty() || *any_key_counts)
                })
            };
            for role in &control_plane.roles {
                let Some(role_taint) = role.taint else { continue };
                let listed = control_plane.protection.blocking_taints();
                let open = listed
                    .filter(|taint| self.placement.tolerates(*taint))
                    .chain(Some(role_taint).filter(tolerates_usual))
                    .filter(|_| affinity.overlaps(&role.nodes));
                paths.extend(open.map(|taint| AccessPath {
                    taints: vec![taint],
                    to: ReachedNodes::Labelled(&role.nodes),
                }));
            }
        }
        for real @ ControlPlaneNode { node, .. } in
            known.into_iter().flat_map(NodeIndex::control_plane)
        {
            if self.passes_node(control_plane, real) && may_select(affinity, real) {
                let role = control_plane.roles_of(node).next();
                let to = role.map_or(ReachedNodes::Unlabelled(node), |role| {
                    ReachedNodes::Labelled(&role.nodes)
                });
                paths.push(AccessPath {
                    taints: blocking_taints(&control_plane.protection, node).collect(),
                    to,
                });
            }
        }
        // With the nodes unknown, any lasting toleration might be the one that opens them.
        if let Err(error) = node_index {
            let lasting = self.placement.tolerations.iter().filter(|toleration| {
                !toleration.matches_only_transient_taints()
                    || control_plane
                        .protection
                        .blocking_taints()
                        .any(|listed| toleration.may_tolerate(listed))
            });
            let taints: Vec<_> = lasting
                .map(|toleration| TaintPattern { key: &toleration.key, value: None, effect: None })
                .collect();
            if !taints.is_empty() || control_plane.protection.on_trespass == OnTrespass::Fence {
                paths.push(AccessPath { taints, to: ReachedNodes::Unknown(error) });
            }
        }
        paths
    }

    /// Whether the node is protected, and its taints do not keep the pod off.
    fn passes_node(&self, control_plane: &ControlPlane, real: &ControlPlaneNode) -> bool {
        self.passes(blocking_taints(&control_plane.protection, &real.node))
            && control_plane.protects(&real.node)
    }
}

/// Whether the pod excludes at least one control-plane label.
pub fn excludes_a_role(affinity: &RequiredNodeAffinity<'_>, control_plane: &ControlPlane) -> bool {
    control_plane.roles.iter().any(|role| !affinity.overlaps(&role.nodes))
}

/// A DaemonSet need exclude only the labels that real control-plane nodes carry, since each of its
/// pods is judged again by its own node.
fn avoids_known_roles(
    affinity: &RequiredNodeAffinity<'_>,
    control_plane: &ControlPlane,
    node_index: Option<&NodeIndex>,
) -> bool {
    match node_index.map(NodeIndex::control_plane).filter(|nodes| nodes.len() > 0) {
        Some(mut nodes) => !nodes.any(|real| may_select(affinity, real)),
        None => excludes_a_role(affinity, control_plane),
    }
}

/// Whether the affinity leaves open this node, or a replacement with the same role labels.
fn may_select(affinity: &RequiredNodeAffinity<'_>, real: &ControlPlaneNode) -> bool {
    real.peers
        .as_ref()
        .map_or_else(|| affinity.matches(&real.node), |peers| affinity.overlaps(peers))
}
