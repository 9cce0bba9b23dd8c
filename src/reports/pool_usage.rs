//! Each pool's nodes, pods and accelerators.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use serde::Serialize;

use super::accelerators::{advertised, is_accelerator};
use crate::api::{Quantity, ResourceList};
use crate::policy::{Condition, Policy, Pool, ProtectedNodes, Rule};
use crate::scheduler::NodeInfo;
use crate::snapshot::ClusterSnapshot;

/// A node that is in two pools counts in both.
#[derive(Default, Serialize)]
pub struct PoolUsage<'s> {
    pub nodes: Vec<NodeUsage<'s>>,
    pub pods: usize,
    pub accelerators: Accelerators<'s>,
    pub namespaces: BTreeMap<&'s str, NamespaceUsage<'s>>,
}

#[derive(Serialize)]
pub struct NodeUsage<'s> {
    pub name: &'s str,
    pub pods: usize,
    pub accelerators: Accelerators<'s>,
}

#[derive(Default, Serialize)]
pub struct NamespaceUsage<'s> {
    pub pods: usize,
    pub accelerators: BTreeMap<&'s str, u64>,
}

/// By resource name.
pub type Accelerators<'s> = BTreeMap<&'s str, AcceleratorUsage>;

#[derive(Clone, Copy, Default, Serialize)]
pub struct AcceleratorUsage {
    pub used: u64,
    pub free: u64,
}

/// A pod's namespace, and the extended resources that it requests.
type PodRequests<'s> = (&'s str, Rc<ResourceList<'s>>);

/// The control plane, these pools, and last, as `None`, the nodes that are in none of them.
pub fn of<'p, 's>(
    policy: &'p Policy,
    pools: &[&'p Pool],
    snapshot: &'s ClusterSnapshot,
) -> Vec<(Option<ProtectedNodes<'p>>, PoolUsage<'s>)> {
    let (by_node, mut in_a_pool) = (requests_by_node(snapshot), HashSet::new());
    let pods_on = |info: &NodeInfo| by_node.get(&*info.node.name).map_or(&[][..], Vec::as_slice);
    let targets = policy
        .control_plane
        .iter()
        .map(ProtectedNodes::ControlPlane)
        .chain(pools.iter().copied().map(ProtectedNodes::Pool));
    let of_target = |target: ProtectedNodes<'p>| {
        let mut usage = PoolUsage::default();
        let members: Vec<_> = match (target, &snapshot.store.node_index) {
            (ProtectedNodes::Pool(pool), Some(index)) if pool.nodes.is_some() => {
                index.members(pool).filter_map(|node| snapshot.hosts.get(&node.name)).collect()
            }
            _ => snapshot.hosts.values().filter(|info| target.counts(&info.node)).collect(),
        };
        for info in members {
            let is_routed = |resource: &str| matches!(target, ProtectedNodes::Pool(pool) if routes_resource(pool, resource));
            usage.add(info, pods_on(info), is_routed);
            in_a_pool.insert(&info.node.name);
        }
        (Some(target), usage)
    };
    let (mut all, mut in_no_pool) = (Vec::from_iter(targets.map(of_target)), PoolUsage::default());
    for (_, info) in snapshot.hosts.iter().filter(|(name, _)| !in_a_pool.contains(name)) {
        in_no_pool.add(info, pods_on(info), |_| false);
    }
    all.push((None, in_no_pool));
    all
}

impl<'s> PoolUsage<'s> {
    /// A resource that the pool routes counts as an accelerator, whatever its name.
    fn add(
        &mut self,
        info: &'s NodeInfo,
        pods: &[PodRequests<'s>],
        is_routed: impl Fn(&str) -> bool,
    ) {
        let mut node = NodeUsage {
            name: &info.node.name,
            pods: pods.len(),
            accelerators: Accelerators::new(),
        };
        self.pods += pods.len();
        pods.iter()
            .for_each(|(namespace, _)| self.namespaces.entry(namespace).or_default().pods += 1);
        for (resource, amount) in
            advertised(info).filter(|(name, _)| is_accelerator(name) || is_routed(name))
        {
            let mut used = Quantity::ZERO;
            for (namespace, requests) in pods {
                let Some(&requested) =
                    requests.get(resource).filter(|amount| **amount > Quantity::ZERO)
                else {
                    continue;
                };
                used += requested;
                let total = self
                    .namespaces
                    .entry(namespace)
                    .or_default()
                    .accelerators
                    .entry(resource)
                    .or_default();
                *total = total.saturating_add(requested.units());
            }
            let usage = AcceleratorUsage { used: used.units(), free: (amount - used).units() };
            node.accelerators.insert(resource, usage);
            let total = self.accelerators.entry(resource).or_default();
            total.used = total.used.saturating_add(usage.used);
            total.free = total.free.saturating_add(usage.free);
        }
        self.nodes.push(node);
    }
}

fn requests_by_node(snapshot: &ClusterSnapshot) -> HashMap<&str, Vec<PodRequests<'_>>> {
    let (mut by_node, mut by_spec) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
    for (name, pod) in &snapshot.pods {
        let Some(node) = &pod.node else { continue };
        let extended = by_spec.entry(pod.interned.spec_identity()).or_insert_with(|| {
            let requests =
                pod.interned.scheduling().map(|scheduling| scheduling.requests).unwrap_or_default();
            Rc::new(ResourceList::from_iter(
                requests.into_iter().filter(|(name, _)| name.contains('/')),
            ))
        });
        by_node.entry(&**node).or_default().push((&*name.namespace, extended.clone()));
    }
    by_node
}

fn routes_resource(pool: &Pool, resource: &str) -> bool {
    let mut conditions = pool.route.iter().flat_map(Rule::conditions);
    conditions.any(
        |condition| matches!(condition, Condition::Resources(names) if names.contains(resource)),
    )
}
