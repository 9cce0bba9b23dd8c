//! What a cluster holds at one moment.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Labels, Node};

/// The device classes that each claim or template asks for, by namespace and then by name.
pub type ClassesByName = BTreeMap<&'static str, BTreeMap<&'static str, Vec<&'static str>>>;

/// Whatever is not here cannot be looked up. The default holds nothing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub namespaces: BTreeMap<&'static str, Labels>,
    pub claims: ClassesByName,
    pub claim_templates: ClassesByName,
}

impl Cluster {
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == name)
    }
}
