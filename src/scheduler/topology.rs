//! Nodes grouped into domains by the value of one label.

use std::collections::HashMap;
use std::rc::Rc;

use super::NodeId;
use crate::api::Node;

pub(super) struct Topology {
    /// By host. `None` for a node without the label.
    domains: Vec<Option<usize>>,
    count: usize,
}

impl Topology {
    pub fn new<'n>(key: &str, nodes: impl Iterator<Item = &'n Node>) -> Self {
        let mut numbers = HashMap::new();
        let number = |node: &'n Node| {
            let next = numbers.len();
            Some(*numbers.entry(node.labels.get(key)?).or_insert(next))
        };
        let domains = nodes.map(number).collect();
        Self { domains, count: numbers.len() }
    }

    pub fn has(&self, host: NodeId) -> bool {
        self.domain_of(host).is_some()
    }

    fn domain_of(&self, host: NodeId) -> Option<usize> {
        self.domains.get(host).copied().flatten()
    }
}

/// One value for each domain of a topology.
pub(super) struct PerDomain<T> {
    topology: Rc<Topology>,
    values: Vec<T>,
}

impl<T: Clone + Default> PerDomain<T> {
    pub fn new(topology: Rc<Topology>) -> Self {
        Self { values: vec![T::default(); topology.count], topology }
    }

    /// `None` for a node without the label.
    pub fn at(&self, host: NodeId) -> Option<&T> {
        self.values.get(self.topology.domain_of(host)?)
    }

    pub fn at_mut(&mut self, host: NodeId) -> Option<&mut T> {
        self.values.get_mut(self.topology.domain_of(host)?)
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }
}
