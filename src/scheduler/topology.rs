//! Nodes grouped into domains by the value of one label.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use itertools::Itertools;

use super::NodeId;
use super::node_answers::NodeSet;
use crate::api::Node;

/// Enough for zones and regions. With a domain for each host, sets would be slower than visiting the nodes.
const MAX_DOMAINS_AS_SETS: usize = 32;

/// The domains of one topology key, numbered from zero.
pub(super) struct Topology {
    /// Each node's domain, by [`NodeId`]. `None` for a node without the label.
    domains: Vec<Option<usize>>,
    domain_count: usize,
    /// The nodes of each domain. Empty if there are too many domains.
    members: Vec<NodeSet>,
}

impl Topology {
    pub fn new<'n>(key: &str, nodes: impl Iterator<Item = &'n Node>) -> Self {
        let mut indexes = HashMap::new();
        let domain_of = |node: &'n Node| {
            let next = indexes.len();
            Some(*indexes.entry(node.labels.get(key)?).or_insert(next))
        };
        let domains: Vec<_> = nodes.map(domain_of).collect();
        let domain_count = indexes.len();
        let members_of = |domain| domains.iter().positions(|it| *it == Some(domain)).collect();
        let as_sets = if domain_count <= MAX_DOMAINS_AS_SETS { domain_count } else { 0 };
        Self { members: (0..as_sets).map(members_of).collect(), domains, domain_count }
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

    /// Removes the nodes of the domains whose value `is_closed`, where that is quick.
    pub fn rule_out(&self, nodes: &mut NodeSet, is_closed: impl Fn(&T) -> bool) {
        let domains = self.topology.members.iter().zip(&self.values);
        for (members, _) in domains.filter(|(_, value)| is_closed(value)) {
            nodes.difference_with(members);
        }
    }
}

/// Like [`PerDomain`], where few domains have a value other than the default.
pub(super) struct SparsePerDomain<T> {
    topology: Rc<Topology>,
    values: BTreeMap<usize, T>,
}

impl<T: Copy + Default> SparsePerDomain<T> {
    pub fn new(topology: Rc<Topology>) -> Self {
        Self { topology, values: BTreeMap::new() }
    }

    /// The value for the node's domain. `None` for a node without the label.
    pub fn at(&self, node_id: NodeId) -> Option<T> {
        Some(self.values.get(&self.topology.domain_of(node_id)?).copied().unwrap_or_default())
    }

    pub fn at_mut(&mut self, node_id: NodeId) -> Option<&mut T> {
        Some(self.values.entry(self.topology.domain_of(node_id)?).or_default())
    }
}
