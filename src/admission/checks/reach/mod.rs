//! Finds the ways in which a pod could land on a pool's nodes or on the control plane.
//!
//! Reads `tolerations`, `nodeSelector`, required node affinity and `nodeName`.

mod control_plane;
mod pool;

use std::collections::BTreeMap;

pub use control_plane::excludes_a_role;
use itertools::Itertools;

use crate::admission::cluster_view::{LookupError, NodeIndex};
use crate::admission::context::PodContext;
use crate::admission::placement::{MutatedPlacement, NodePin};
use crate::api::{
    LabelSelector, Node, RequiredNodeAffinity, Taint, TaintPattern, TolerationOperator, WorkMeter,
    names,
};
use crate::policy::{Mode, Pool, ProtectedNodes, Protection};

/// One way onto protected nodes that is open to the pod.
pub struct AccessPath<'a> {
    /// The taints that guard it, all of which the pod tolerates.
    pub taints: Vec<TaintPattern<'a>>,
    pub to: ReachedNodes<'a>,
}

/// Where an access path leads.
pub enum ReachedNodes<'a> {
    /// Nodes with these labels, present or future.
    Labelled(&'a LabelSelector),
    /// The same, through a node that lacks the pool's taints, which is not the author's fault.
    Mistainted(&'a LabelSelector),
    /// A node with the protected taints but not the labels.
    Unlabelled(&'a Node),
    /// A node that the pod names.
    Named(&'a Node),
    /// Nodes that could not be looked up, and so count as protected.
    Unknown(LookupError),
}

/// As [`ProtectedNodes::identity`] gives it.
type Identity<'a> = (Option<usize>, &'a str);

/// Finds the access paths that are open to one placement.
pub struct Reach<'c, 'a> {
    context: &'c PodContext<'a>,
    placement: &'c MutatedPlacement<'a>,
    /// The protected nodes that the pod names, by what protects them.
    named: BTreeMap<Identity<'a>, (ProtectedNodes<'a>, Vec<&'a Node>)>,
    /// The first node that it names which could not be looked up.
    unknown: Option<LookupError>,
}

impl<'c, 'a> Reach<'c, 'a> {
    pub fn of(context: &'c PodContext<'a>, placement: &'c MutatedPlacement<'a>) -> Self {
        let mut reach = Self { context, placement, named: BTreeMap::new(), unknown: None };
        for name in placement
            .pin
            .iter()
            .flat_map(NodePin::names)
            .take_while(|_| !placement.work.has_run_out())
        {
            match context.cluster.node(name) {
                Ok(node) => {
                    for target in context.policy.protecting(
                        node,
                        &context.cluster.label_pools,
                        lets_in(context, node),
                    ) {
                        placement.work.spend(4 * WorkMeter::LOOKUP);
                        reach
                            .named
                            .entry(target.identity())
                            .or_insert((target, Vec::new()))
                            .1
                            .push(node);
                    }
                }
                Err(error) => drop(reach.unknown.get_or_insert(error)),
            }
        }
        reach
    }

    /// The pools and the control plane that need a closer look: those enforced in this mode, less
    /// the pod's own pools and those that the index rules out.
    pub fn targets_to_check(&self, mode: Mode) -> Vec<ProtectedNodes<'a>> {
        let Self { context, placement, named, unknown } = self;
        let pools = context.policy.pools_found(|index, found| {
            if placement.pin.is_none() {
                index.by_tolerations(&placement.tolerations, found);
                let nodes =
                    self.may_use_mistainted_nodes().then(|| context.cluster.node_index().ok()?);
                found.extend(
                    nodes.flatten().into_iter().flat_map(NodeIndex::pools_with_mistainted_nodes),
                );
            } else if unknown.is_some() {
                found.extend(0..context.policy.pools.len());
            }
        });
        let mut pools: Vec<_> = pools.into_iter().filter(|pool| pool.is_reserved()).collect();
        if pools.iter().any(|pool| pool.scope.is_some()) {
            pools = pools.into_iter().flat_map(|entry| self.pools_made_from(entry)).collect();
        }
        if !named.is_empty() {
            pools.extend(named.values().filter_map(|(target, _)| match target {
                ProtectedNodes::Pool(pool) => Some(*pool),
                ProtectedNodes::ControlPlane(_) => None,
            }));
            pools.sort_by_key(|pool| (pool.index, &pool.name));
            pools.dedup();
        }
        let pools = pools.into_iter().map(ProtectedNodes::Pool);
        let protected_nodes =
            pools.chain(context.policy.control_plane.iter().map(ProtectedNodes::ControlPlane));
        protected_nodes
            .filter(|target| target.protection().mode >= mode && !context.belongs_to(*target))
            .collect()
    }

    /// For an entry with `perNamespaceLabel`: the pool of the pod's namespace, those whose value it tolerates, and one
    /// for all other values.
    fn pools_made_from(&self, entry: &'a Pool) -> Vec<&'a Pool> {
        if entry.scope.is_none() {
            return vec![entry];
        }
        let (made, own) =
            (&self.context.cluster.label_pools, self.context.shared().own_pool(entry));
        let tolerated = self.placement.tolerations.iter().filter(|toleration| {
            self.placement.work.spend(WorkMeter::LOOKUP)
                && toleration.operator == TolerationOperator::Equal
                && entry.has_value_in_taint(&toleration.key)
                && !toleration.value.is_empty()
                && names::is_label_value(&toleration.value)
        });
        let values = own
            .and_then(Pool::value)
            .into_iter()
            .chain(tolerated.map(|toleration| &*toleration.value))
            .unique();
        let making =
            20 * WorkMeter::LOOKUP * (1 + entry.route.len() + entry.protection.allow.len());
        let pools = values
            .take_while(|_| self.placement.work.spend(making))
            .map(|value| made.for_value(entry, value));
        pools.chain([made.for_other_values(entry, own.and_then(Pool::value))]).collect()
    }

    /// Empty if the pod cannot land there.
    pub fn paths(&self, target: ProtectedNodes<'a>) -> Vec<AccessPath<'a>> {
        match &self.placement.pin {
            _ if !self.placement.work.spend(4 * WorkMeter::LOOKUP) => Vec::new(),
            None => self.paths_with(&self.placement.affinity, target),
            Some(pin) => self.path_to_named_node(pin, target).into_iter().collect(),
        }
    }

    /// A pinned pod is judged by the nodes that it names, and a node that cannot be looked up
    /// counts as protected. `nodeName` skips the scheduler, so naming a protected node is enough. A
    /// pin by affinity still goes through the scheduler, so it takes the tolerations too: a
    /// DaemonSet's pod that is pinned to a GPU node and does not tolerate it just stays Pending.
    fn path_to_named_node(
        &self,
        pin: &NodePin<'_>,
        target: ProtectedNodes<'a>,
    ) -> Option<AccessPath<'a>> {
        let named = self.named.get(&target.identity()).map_or(&[][..], |(_, nodes)| nodes);
        let path = |taints, to| AccessPath { taints, to };
        let unknown = || self.unknown.clone().map(ReachedNodes::Unknown);
        if let NodePin::Direct(_) = pin {
            return named
                .first()
                .map(|node| ReachedNodes::Named(node))
                .or_else(unknown)
                .map(|to| path(Vec::new(), to));
        }
        let taints_with = |affinity: &RequiredNodeAffinity<'_>| {
            self.paths_with(affinity, target)
                .into_iter()
                .map(|path| path.taints)
                .reduce(|a, b| [a, b].concat())
        };
        if let Some(node) = named.iter().find(|node| self.placement.fits(node, target.protection()))
        {
            return Some(path(
                blocking_taints(target.protection(), node).collect(),
                ReachedNodes::Named(node),
            ));
        }
        // A node may yet lose the taint, or gain the label, that stands in the way. Then it would be
        // like any other node of the target.
        let later = named.first().and_then(|node| {
            Some(path(taints_with(&self.placement.affinity)?, ReachedNodes::Named(node)))
        });
        later.or_else(|| {
            let to = unknown()?;
            Some(path(taints_with(&RequiredNodeAffinity::unrestricted(self.placement.work))?, to))
        })
    }

    /// The paths that are open to a pod with these tolerations and this affinity.
    fn paths_with(
        &self,
        affinity: &RequiredNodeAffinity<'_>,
        target: ProtectedNodes<'a>,
    ) -> Vec<AccessPath<'a>> {
        match target {
            ProtectedNodes::Pool(pool) => self.paths_to_pool(affinity, pool),
            ProtectedNodes::ControlPlane(control_plane) => {
                self.paths_to_control_plane(affinity, control_plane)
            }
        }
    }

    /// Whether the pod tolerates all these taints.
    fn passes<'t>(&self, mut taints: impl Iterator<Item = TaintPattern<'t>>) -> bool {
        taints.all(|taint| self.placement.tolerates(taint))
    }
}

/// Returns a test of whether the pod is allowed in a pool, for finding what protects the node. That
/// may try every pool for each of the node's taints, so the steps are counted here in advance.
fn lets_in(context: &PodContext<'_>, node: &Node) -> impl Fn(&Pool) -> bool {
    let policy = context.policy;
    let near = policy.pools_found(|index, found| index.by_node(node, found)).len();
    context
        .cluster
        .work
        .spend(8 * WorkMeter::LOOKUP * (near + 1) + policy.pools.len() * node.taints.len());
    // A taint that all the pools of one entry share is explained for the pods of each.
    |pool| {
        context.is_allowed(ProtectedNodes::Pool(pool)) == Ok(true)
            || pool.per_label().is_some() && context.pool_from(pool.index).is_some()
    }
}

fn blocking_taints<'n>(
    protection: &Protection,
    node: &'n Node,
) -> impl Iterator<Item = TaintPattern<'n>> {
    protection.blocking_taints_on(node).map(Taint::exactly)
}
