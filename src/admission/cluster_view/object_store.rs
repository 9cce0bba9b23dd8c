//! The objects that verdicts can depend on, each reduced to the fields that they read.

use std::collections::HashMap;

use super::NodeIndex;
use crate::api::{DeviceClasses, Labels, Node, ObjectName, RuntimeClass};

/// Some of a cluster's objects at one moment.
#[derive(Debug, Default)]
pub struct ObjectStore {
    /// Every node, once they have been listed.
    pub node_index: Option<NodeIndex>,
    /// Nodes that were read one by one.
    pub nodes: HashMap<ObjectName, Node>,
    pub namespaces: HashMap<ObjectName, Labels<'static>>,
    pub runtime_classes: HashMap<ObjectName, RuntimeClass>,
    pub claims: HashMap<ObjectName, DeviceClasses>,
    pub claim_templates: HashMap<ObjectName, DeviceClasses>,
    /// As JSON, for a [`crate::api::Pod`] to borrow from.
    pub pods: HashMap<ObjectName, String>,
}

impl ObjectStore {
    pub(super) fn node(&self, name: &ObjectName) -> Option<&Node> {
        self.nodes.get(name).or_else(|| self.node_index.as_ref()?.get(&name.name))
    }
}
