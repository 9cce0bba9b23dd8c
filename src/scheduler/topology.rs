//! Nodes grouped into domains by the value of one label.

use std::collections::HashMap;
use std::rc::Rc;

use super::NodeId;
use crate::api::Node;

/// The domains of one topology key, numbered from zero.
pub(super) struct Topology {
    /// Each node's domain, by [`NodeId`]. `None` for a node without the label.
    domains: Vec<Option<usize>>,
    domain_count: usize,
}

impl Topology {
    pub fn new<'n>(key: &str, nodes: impl Iterator<Item = &'n Node>) -> Self {
        let mut indexes = HashMap::new();
        let domain_of = |node: &'n Node| {
            let next = indexes.len();
            Some(*indexes.entry(node.labels.get(key)?).or_insert(next))
        };
        let domains = nodes.map(domain_of).collect();
        Self { domains, domain_count: indexes.len() }
    }

    /// Whether the node has the label.
    pub fn contains(&self, node_id: NodeId) -> bool {
        self.domain_of(node_id).is_some()
    }

    fn domain_of(&self, node_id: NodeId) -> Option<usize> {
        self.domains.get(node_id).copied().flatten()
    }
}

/// One value for each domain of a topology.
pub(super) struct PerDomain<T> {
    topology: Rc<Topology>,
    values: Vec<T>,
}

impl<T: Clone + Default> PerDomain<T> {
    pub fn new(topology: Rc<Topology>) -> Self {
        Self { values: vec![T::default(); topology.domain_count], topology }
    }

    /// The value for the node's domain. `None` for a node without the label.
    pub fn at(&self, node_id: NodeId) -> Option<&T> {
        self.values.get(self.topology.domain_of(node_id)?)
    }

    pub fn at_mut(&mut self, node_id: NodeId) -> Option<&mut T> {
        self.values.get_mut(self.topology.domain_of(node_id)?)
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }
}
