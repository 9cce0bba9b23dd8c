//! Slim views of cluster objects.

use std::collections::HashMap;

use super::NodeIndex;
use crate::api::{Labels, Node, ResourceList, Toleration};

/// Which object of a kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectName {
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectName {
    /// The name of an object that is in no namespace.
    pub fn global(name: &str) -> Self {
        Self { namespace: None, name: name.to_owned() }
    }

    /// The name of an object in a namespace.
    pub fn within(namespace: &str, name: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), name: name.to_owned() }
    }
}

/// What a RuntimeClass adds to its pods.
#[derive(Clone, Debug, Default)]
pub struct RuntimeClass {
    pub node_selector: Labels<'static>,
    pub tolerations: Vec<Toleration<'static>>,
    pub overhead: ResourceList<'static>,
}

/// The device classes that a claim asks for, alternatives included.
pub type DeviceClasses = Vec<String>;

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
