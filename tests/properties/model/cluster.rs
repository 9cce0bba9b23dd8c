//! What a cluster holds at one moment.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Labels, Node};

/// A resource of this name stands for a claim on the device class that follows.
const DEVICE_CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

/// The device classes that each claim or template asks for, by namespace and then by name.
pub type ClassesByName = BTreeMap<&'static str, BTreeMap<&'static str, Vec<&'static str>>>;

/// Whatever is not here cannot be looked up. The default holds nothing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Cluster {
    /// False for a webhook that runs with no cluster, and so cannot tell that there are no nodes.
    pub is_known: bool,
    pub nodes: Vec<Node>,
    pub namespaces: BTreeMap<&'static str, Labels>,
    pub claims: ClassesByName,
    pub claim_templates: ClassesByName,
    /// The `extendedResourceName` of each DeviceClass that has one.
    pub extended_resources: BTreeMap<&'static str, &'static str>,
}

impl Cluster {
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == name)
    }

    /// The device classes that a request for this resource stands for.
    pub fn classes_behind(&self, resource: &'static str) -> impl Iterator<Item = &'static str> {
        let extended = self.extended_resources.iter().filter(move |(_, name)| **name == resource);
        extended.map(|(class, _)| *class).chain(resource.strip_prefix(DEVICE_CLASS_RESOURCE))
    }
}
