//! A pod reaches a pool if it tolerates all of the pool's blocking taints and does not exclude its
//! labels. That is decided from the policy alone, so it holds for nodes that join later. Real nodes
//! that differ from the policy add paths of their own.

use super::{AccessPath, Reach, ReachedNodes, blocking_taints, lets_in};
use crate::api::{LabelSelector, Node, RequiredNodeAffinity, WorkMeter, is_node_state_key};
use crate::policy::Pool;

impl<'a> Reach<'_, 'a> {
    pub(super) fn paths_to_pool(
        &self,
        affinity: &RequiredNodeAffinity<'_>,
        pool: &'a Pool,
    ) -> Vec<AccessPath<'a>> {
        let Some(nodes) = &pool.nodes else { return Vec::new() };
        let path = |to| AccessPath { taints: pool.protection.blocking_taints().collect(), to };
        if !self.passes(pool.protection.blocking_taints()) {
            return self.path_to_mistainted_node(affinity, pool, nodes).into_iter().collect();
        }
        let (policy, made) = (self.context.policy, &self.context.cluster.label_pools);
        let is_unlabelled = |node: &Node| {
            let unexplained = policy.unexplained_taints(node, made, lets_in(self.context, node));
            let entry = pool.per_label().and(policy.pools.get(pool.index)).unwrap_or(pool);
            made.on_node(entry, node).any(|pool| pool.is_unlabelled_node(node, &unexplained))
        };
        let is_open = |node: &&Node| {
            self.passes(blocking_taints(&pool.protection, node))
                && affinity.matches(node)
                && is_unlabelled(node)
        };
        let unlabelled = match self.context.cluster.node_index() {
            Ok(node_index) => node_index
                .and_then(|known| known.unlabelled_nodes(pool).find(is_open))
                .map(ReachedNodes::Unlabelled),
            Err(error) => Some(ReachedNodes::Unknown(error)),
        };
        let labelled = affinity.overlaps(nodes).then_some(ReachedNodes::Labelled(nodes));
        labelled.into_iter().chain(unlabelled).map(path).collect()
    }

    /// A node with the pool's labels and other taints than the policy lists is open to whoever
    /// tolerates those. One with no taint is open to all and counts only against a DaemonSet, whose
    /// controller would make a pod for it and see that pod denied for ever.
    fn path_to_mistainted_node(
        &self,
        affinity: &RequiredNodeAffinity<'_>,
        pool: &'a Pool,
        nodes: &'a LabelSelector,
    ) -> Option<AccessPath<'a>> {
        let is_daemon_set = self.context.is_daemon_set();
        if !self.may_use_mistainted_nodes() {
            return None;
        }
        let is_open = |node: &&Node| {
            self.placement.work.spend(WorkMeter::LOOKUP)
                && (is_daemon_set || pool.protection.blocking_taints_on(node).next().is_some())
                && self.passes(blocking_taints(&pool.protection, node))
                && affinity.matches(node)
                && (pool.scope.is_none() || pool.selects(node))
        };
        let node = self.context.cluster.node_index().ok()??.mistainted_nodes(pool).find(is_open)?;
        Some(AccessPath {
            taints: blocking_taints(&pool.protection, node).collect(),
            to: ReachedNodes::Mistainted(nodes),
        })
    }

    /// False if the pod is no DaemonSet's and tolerates only node-state taints, such as not-ready. The
    /// list of nodes is then not needed.
    pub(super) fn may_use_mistainted_nodes(&self) -> bool {
        self.context.is_daemon_set()
            || self.placement.work.spend(self.placement.tolerations.len())
                && self
                    .placement
                    .tolerations
                    .iter()
                    .any(|toleration| !is_node_state_key(&toleration.key))
    }
}
