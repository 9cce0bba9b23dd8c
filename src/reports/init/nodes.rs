//! The nodes that a draft is made from: those that exist, and for each NodePool one that stands for those
//! which it has yet to make.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::jiff::Timestamp;

use crate::api::{
    NODE_POOL_LABEL, Node, NodePool, PodSpec, RequiredNodeAffinity, Requirement, Taint, Text,
};
use crate::reports::accelerators::{
    self, advertised, family_of, is_accelerator, is_vendor_resource,
};
use crate::reports::node_supply;
use crate::reports::node_traits::label;
use crate::scheduler::NodeInfo;
use crate::snapshot::ClusterSnapshot;

/// Positions among the [`DraftNodes`].
pub type NodeSet = BTreeSet<usize>;

pub struct DraftNode<'c> {
    /// With only the taints that keep pods off and are there to stay.
    pub node: Node,
    /// The NodePool that has made it, or would.
    pub node_pool: Option<&'c NodePool>,
    /// `None` if it only stands for a NodePool.
    pub info: Option<&'c NodeInfo>,
    /// The families of its accelerators.
    pub accelerators: BTreeSet<&'c str>,
}

pub struct DraftNodes<'c> {
    pub all: Vec<DraftNode<'c>>,
    by_name: HashMap<&'c str, usize>,
}

impl<'c> DraftNodes<'c> {
    pub fn of(snapshot: &'c ClusterSnapshot) -> Self {
        let startup_keys: BTreeSet<_> = snapshot
            .node_pools
            .values()
            .flat_map(|node_pool| &node_pool.startup_taints)
            .map(|taint| &taint.key)
            .collect();
        let existing = snapshot.hosts.values().map(|info| {
            let node_pool =
                label(&info.node, NODE_POOL_LABEL).and_then(|name| snapshot.node_pools.get(name));
            let is_declared =
                |taint: &Taint| node_pool.is_some_and(|node_pool| node_pool.taints.contains(taint));
            let lasting = info
                .node
                .blocking_taints()
                .filter(|taint| is_declared(taint) || !startup_keys.contains(&taint.key));
            // The device plugin may not be up yet, or DRA may be in use, so a taint's name counts too.
            let mut resources: Vec<_> = advertised(info)
                .map(|(resource, _)| resource)
                .filter(|resource| is_accelerator(resource))
                .collect();
            if resources.is_empty() {
                resources.extend(
                    info.node
                        .blocking_taints()
                        .map(|taint| &*taint.key)
                        .filter(|key| is_vendor_resource(key)),
                );
            }
            DraftNode {
                node: Node { taints: lasting.cloned().collect(), ..Node::clone(&info.node) },
                node_pool,
                info: Some(info),
                accelerators: resources.into_iter().map(family_of).collect(),
            }
        });
        let planned = snapshot.node_pools.values().map(|node_pool| {
            let typical = node_pool.typical_node();
            DraftNode {
                node: Node { taints: typical.blocking_taints().cloned().collect(), ..typical },
                node_pool: Some(node_pool),
                info: None,
                accelerators: accelerators::of_node_pool(node_pool),
            }
        });
        let by_name =
            snapshot.hosts.keys().enumerate().map(|(position, name)| (&**name, position)).collect();
        Self { all: existing.chain(planned).collect(), by_name }
    }

    pub fn position_of(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn among<'s>(
        &'s self,
        set: &'s NodeSet,
    ) -> impl Iterator<Item = &'s DraftNode<'c>> + Clone {
        set.iter().filter_map(|position| self.all.get(*position))
    }

    pub fn filter(&self, mut is_wanted: impl FnMut(&DraftNode<'c>) -> bool) -> NodeSet {
        self.all
            .iter()
            .enumerate()
            .filter(|(_, node)| is_wanted(node))
            .map(|(position, _)| position)
            .collect()
    }

    /// The nodes that the pod's selectors and `nodeName` leave open, whatever their taints.
    pub fn selected_by<'s>(&'s self, spec: &'s PodSpec<'s>) -> impl Iterator<Item = usize> {
        let affinity = RequiredNodeAffinity::of(spec);
        let is_selected = move |draft_node: &DraftNode<'_>| match draft_node.planned_by() {
            _ if !spec.node_name.is_empty() => *spec.node_name == *draft_node.node.name,
            Some(node_pool) => node_supply::meets_selectors(node_pool, spec),
            None => affinity.matches(&draft_node.node),
        };
        self.all
            .iter()
            .enumerate()
            .filter(move |(_, node)| is_selected(node))
            .map(|(position, _)| position)
    }
}

impl DraftNode<'_> {
    /// The NodePool, if this only stands for its nodes.
    pub fn planned_by(&self) -> Option<&NodePool> {
        self.node_pool.filter(|_| self.info.is_none())
    }

    pub fn created_at(&self) -> Option<Timestamp> {
        self.info?.created_at
    }

    /// Whether it has a label that meets the requirement, or its NodePool may make a node that does.
    pub fn may_meet(&self, requirement: &Requirement<'_>) -> bool {
        match self.planned_by() {
            Some(node_pool) => node_pool.first_unmet(&[requirement]).is_none(),
            None => requirement.accepts(label(&self.node, &requirement.key)),
        }
    }

    /// For a comment.
    pub fn name(&self) -> String {
        self.planned_by().map_or_else(
            || Text::from(&*self.node.name).to_string(),
            |node_pool| format!("NodePool {}", Text::from(&*node_pool.name)),
        )
    }
}
