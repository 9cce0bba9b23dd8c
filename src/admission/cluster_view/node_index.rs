//! A cluster's nodes, grouped by the pools of one policy, so that no review scans them all.
//! `policy::membership` defines the groups.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;

use crate::api::{LabelOperator, LabelSelector, Node};
use crate::policy::{LabelPools, Policy, Pool};

type Nodes = OrdMap<Arc<str>, Arc<Node>>;

/// Every node of a cluster. It answers only for the policy that it was made with.
#[derive(Clone, Debug)]
pub struct NodeIndex {
    policy: Arc<Policy>,
    by_name: Nodes,
    control_plane: OrdMap<Arc<str>, ControlPlaneNode>,
    /// In the order of the policy's pools.
    pools: Vec<PoolNodes>,
    /// For the pools of one value of a `perNamespaceLabel`, by position and value.
    by_value: OrdMap<(usize, String), PoolNodes>,
    /// The positions of the pools that have a mistainted node.
    with_mistainted_nodes: BTreeSet<usize>,
}

#[derive(Clone, Debug, Default)]
struct PoolNodes {
    members: Nodes,
    mistainted_nodes: Nodes,
    unlabelled_nodes: Nodes,
}

impl PoolNodes {
    fn insert(&mut self, pool: &Pool, name: &Arc<str>, node: &Arc<Node>) {
        let is_member = pool.selects(node);
        if is_member { &mut self.members } else { &mut self.unlabelled_nodes }
            .insert(name.clone(), node.clone());
        if is_member && pool.is_mistainted_node(node) {
            self.mistainted_nodes.insert(name.clone(), node.clone());
        }
    }

    fn remove(&mut self, name: &str) {
        self.members.remove(name);
        self.mistainted_nodes.remove(name);
        self.unlabelled_nodes.remove(name);
    }
}

/// A node with a control-plane label or taint.
#[derive(Clone, Debug)]
pub struct ControlPlaneNode {
    pub node: Arc<Node>,
    /// Selects the nodes with the same control-plane labels. `None` if it has only a taint.
    pub peers: Option<LabelSelector>,
}

impl NodeIndex {
    /// An index of no nodes.
    pub fn new(policy: Arc<Policy>) -> Self {
        let pools = policy.pools.iter().map(|_| PoolNodes::default()).collect();
        Self {
            policy,
            by_name: Nodes::new(),
            control_plane: OrdMap::new(),
            pools,
            by_value: OrdMap::new(),
            with_mistainted_nodes: BTreeSet::new(),
        }
    }

    /// Adds a node, or replaces the one of the same name.
    pub fn insert(&mut self, node: impl Into<Arc<Node>>) {
        let node = node.into();
        // Most updates to a node change only its status.
        if self.get(&node.name) == Some(&node) {
            return;
        }
        self.remove(&node.name);
        let name = Arc::<str>::from(&*node.name);
        let made = LabelPools::default();
        let unexplained = self.policy.unexplained_taints(&node, &made, |_| false);
        for (entry, nodes) in self.policy.pools.iter().zip(&mut self.pools) {
            for pool in made.on_node(entry, &node).filter(|pool| pool.protects(&node, &unexplained))
            {
                nodes.insert(pool, &name, &node);
                if let Some(value) = pool.value() {
                    self.by_value
                        .entry((pool.index, value.to_owned()))
                        .or_default()
                        .insert(pool, &name, &node);
                }
                self.with_mistainted_nodes
                    .extend(pool.is_mistainted_node(&node).then_some(pool.index));
            }
        }
        if let Some(control_plane) =
            self.policy.control_plane.as_ref().filter(|control_plane| control_plane.includes(&node))
        {
            let mut peers = None::<LabelSelector>;
            for (label, value) in
                control_plane.roles.iter().filter_map(|role| node.labels.get_key_value(role.label))
            {
                peers.get_or_insert_default().require(label, LabelOperator::In, &[value]);
            }
            self.control_plane.insert(name.clone(), ControlPlaneNode { node: node.clone(), peers });
        }
        self.by_name.insert(name.clone(), node);
    }

    /// The same nodes under another policy, or `None` if it is the same policy.
    pub fn reindexed(&self, policy: &Arc<Policy>) -> Option<Self> {
        (!Arc::ptr_eq(&self.policy, policy)).then(|| {
            let mut reindexed = Self::new(policy.clone());
            self.by_name.values().for_each(|node| reindexed.insert(node.clone()));
            reindexed
        })
    }

    /// Forgets a node.
    pub fn remove(&mut self, name: &str) {
        let Some(node) = self.by_name.remove(name) else { return };
        self.control_plane.remove(name);
        self.pools.iter_mut().for_each(|nodes| nodes.remove(name));
        let made = LabelPools::default();
        for pool in self.policy.pools_per_label().flat_map(|(entry, _)| made.on_node(entry, &node))
        {
            let key = (pool.index, pool.value().unwrap_or_default().to_owned());
            let Some(nodes) = self.by_value.get_mut(&key) else { continue };
            nodes.remove(name);
            if nodes.members.is_empty() && nodes.unlabelled_nodes.is_empty() {
                self.by_value.remove(&key);
            }
        }
        self.with_mistainted_nodes.retain(|index| {
            self.pools.get(*index).is_some_and(|nodes| !nodes.mistainted_nodes.is_empty())
        });
    }

    pub(super) fn get(&self, name: &str) -> Option<&Node> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Node> {
        self.by_name.values().map(Arc::as_ref)
    }

    pub(crate) fn control_plane(&self) -> impl ExactSizeIterator<Item = &ControlPlaneNode> {
        self.control_plane.values()
    }

    /// The nodes with the pool's labels.
    pub(crate) fn members(&self, pool: &Pool) -> impl Iterator<Item = &Node> {
        self.of(pool, |nodes| &nodes.members)
    }

    /// The nodes with the pool's labels that lack one of its blocking taints.
    pub(crate) fn mistainted_nodes(&self, pool: &Pool) -> impl Iterator<Item = &Node> {
        self.of(pool, |nodes| &nodes.mistainted_nodes)
    }

    /// The positions of the pools that have such nodes.
    pub(crate) fn pools_with_mistainted_nodes(&self) -> impl Iterator<Item = usize> {
        self.with_mistainted_nodes.iter().copied()
    }

    /// The nodes with the pool's taints, and no pool's labels to account for them.
    pub(crate) fn unlabelled_nodes(&self, pool: &Pool) -> impl Iterator<Item = &Node> {
        self.of(pool, |nodes| &nodes.unlabelled_nodes)
    }

    /// The values of an entry's `perNamespaceLabel` that nodes have, in their labels or taints.
    pub(crate) fn values(&self, entry: &Pool) -> impl Iterator<Item = &str> {
        let all =
            self.by_value.range((entry.index, String::new())..(entry.index + 1, String::new()));
        all.map(|((_, value), _)| &**value)
    }

    /// A pool for several values has the nodes of all values here, even of one that it leaves out.
    fn of(&self, pool: &Pool, pick: fn(&PoolNodes) -> &Nodes) -> impl Iterator<Item = &Node> {
        let nodes = match pool.value() {
            Some(value) => self.by_value.get(&(pool.index, value.to_owned())),
            None => self.pools.get(pool.index),
        };
        nodes.map(pick).into_iter().flat_map(Nodes::values).map(Arc::as_ref)
    }
}
