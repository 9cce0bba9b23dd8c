//! The objects that verdicts can depend on, each reduced to the fields that they read.

use imbl::OrdMap;

use super::NodeIndex;
use crate::api::{DeviceClasses, Labels, Node, ObjectName, RuntimeClass};

/// The `extendedResourceName` of each DeviceClass.
pub type ExtendedResourceNames = OrdMap<ObjectName, Option<String>>;

/// Some of a cluster's objects at one moment. Clones share their maps, so one is cheap to make.
#[derive(Clone, Debug, Default)]
pub struct ObjectStore {
    /// Every node, once they have been listed.
    pub node_index: Option<NodeIndex>,
    /// Nodes that were read one by one.
    pub nodes: OrdMap<ObjectName, Node>,
    pub namespaces: OrdMap<ObjectName, Labels<'static>>,
    pub runtime_classes: OrdMap<ObjectName, RuntimeClass>,
    pub claims: OrdMap<ObjectName, DeviceClasses>,
    pub claim_templates: OrdMap<ObjectName, DeviceClasses>,
    pub device_classes: ExtendedResourceNames,
    /// As JSON, for a [`crate::api::Pod`] to borrow from.
    pub pods: OrdMap<ObjectName, String>,
}

impl ObjectStore {
    pub(super) fn node(&self, name: &ObjectName) -> Option<&Node> {
        self.nodes.get(name).or_else(|| self.node_index.as_ref()?.get(&name.name))
    }
}
