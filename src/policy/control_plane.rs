//! What marks a node as part of the control plane.

use super::Protection;
use crate::api::{LabelOperator, LabelSelector, Node, TaintPattern};

/// Each is used as a label and as a taint key: by kubeadm, by OpenShift, and the last two by RKE.
const ROLE_KEYS: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/etcd",
];

/// MicroK8s has a label, but no taint.
const MICROK8S_LABEL: &str = "node.kubernetes.io/microk8s-controlplane";

/// Whether a taint with this key marks the control plane under any policy.
pub fn is_control_plane_key(key: &str) -> bool {
    ROLE_KEYS.contains(&key)
}

/// The built-in pool that nothing is routed to.
#[derive(Clone, Debug)]
pub struct ControlPlane {
    pub protection: Protection,
    pub roles: Vec<ControlPlaneRole>,
}

/// One of the labels that control-plane nodes carry.
#[derive(Clone, Debug)]
pub struct ControlPlaneRole {
    pub label: &'static str,
    /// The nodes with that label, whatever its value.
    pub nodes: LabelSelector,
    /// The taint of the same name, with any value and either blocking effect.
    pub taint: Option<TaintPattern<'static>>,
}

impl ControlPlaneRole {
    fn new(label: &'static str) -> Self {
        let mut nodes = LabelSelector::default();
        nodes.require(label, LabelOperator::Exists, &[]);
        let taint = TaintPattern { key: label, value: None, effect: None };
        Self { label, nodes, taint: (label != MICROK8S_LABEL).then_some(taint) }
    }
}

impl ControlPlane {
    pub(super) fn new(protection: Protection) -> Self {
        Self {
            protection,
            roles: ROLE_KEYS
                .into_iter()
                .chain([MICROK8S_LABEL])
                .map(ControlPlaneRole::new)
                .collect(),
        }
    }

    /// The roles whose labels the node carries.
    pub fn roles_of(&self, node: &Node) -> impl Iterator<Item = &ControlPlaneRole> {
        self.roles.iter().filter(|role| node.labels.contains_key(role.label))
    }
}
