//! A cluster's nodes, grouped by the pools of one policy, so that no review scans them all.
//! `policy::membership` defines the groups.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;

use crate::api::{LabelOperator, LabelSelector, Node};
use crate::policy::{Policy, Pool};

type Nodes = OrdMap<Arc<str>, Arc<Node>>;

/// Every node of a cluster. It answers only for the policy that it was made with.
#[derive(Clone, Debug)]
pub struct NodeIndex {
    policy: Arc<Policy>,
    by_name: Nodes,
    control_plane: OrdMap<Arc<str>, ControlPlaneNode>,
    /// In the order of the policy's pools.
    pools: Vec<PoolNodes>,
    /// The positions of the pools that have a mistainted node.
    with_mistainted_nodes: BTreeSet<usize>,
}

#[derive(Clone, Debug, Default)]
struct PoolNodes {
    members: Nodes,
    mistainted_nodes: Nodes,
    unlabelled_nodes: Nodes,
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
        let unexplained = self.policy.unexplained_taints(&node, |_| false);
        for (pool, nodes) in self.policy.pools.iter().zip(&mut self.pools) {
            if pool.selects(&node) {
                nodes.members.insert(name.clone(), node.clone());
                if pool.is_mistainted_node(&node) {
                    nodes.mistainted_nodes.insert(name.clone(), node.clone());
                    self.with_mistainted_nodes.insert(pool.index);
                }
            } else if pool.is_unlabelled_node(&node, &unexplained) {
                nodes.unlabelled_nodes.insert(name.clone(), node.clone());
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
        if self.by_name.remove(name).is_none() {
            return;
        }
        self.control_plane.remove(name);
        for nodes in &mut self.pools {
            nodes.members.remove(name);
            nodes.mistainted_nodes.remove(name);
            nodes.unlabelled_nodes.remove(name);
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

    fn of(&self, pool: &Pool, pick: fn(&PoolNodes) -> &Nodes) -> impl Iterator<Item = &Node> {
        self.pools.get(pool.index).map(pick).into_iter().flat_map(Nodes::values).map(Arc::as_ref)
    }
}
