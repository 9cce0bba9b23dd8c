//! Each pool's nodes, pods and accelerators.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use crate::api::{Quantity, ResourceList};
use crate::policy::{Condition, Policy, Pool, ProtectedNodes, Rule};
use crate::reports::accelerators::{advertised, is_accelerator};
use crate::scheduler::NodeInfo;
use crate::snapshot::ClusterSnapshot;

/// A node that is in two pools counts in both.
#[derive(Default, Serialize)]
pub struct PoolRow {
    /// `None` for the nodes that are in no pool.
    pub name: Option<String>,
    pub nodes: usize,
    pub pods: usize,
    pub accelerators: BTreeMap<String, AcceleratorUsage>,
}

#[derive(Default, Serialize)]
pub struct AcceleratorUsage {
    pub used: u64,
    pub free: u64,
}

/// The number of pods on one node, and the extended resources that they request.
#[derive(Default)]
struct NodeRequests<'c> {
    pods: usize,
    used: ResourceList<'c>,
}

pub fn rows(policy: &Policy, pools: &[&Pool], snapshot: &ClusterSnapshot) -> Vec<PoolRow> {
    let (by_node, mut in_a_pool) = (requests_by_node(snapshot), HashSet::new());
    let targets = policy
        .control_plane
        .iter()
        .map(ProtectedNodes::ControlPlane)
        .chain(pools.iter().copied().map(ProtectedNodes::Pool));
    let row = |target: ProtectedNodes<'_>| {
        let mut row = PoolRow { name: Some(target.name().into()), ..PoolRow::default() };
        let members: Vec<_> = match (target, &snapshot.store.node_index) {
            (ProtectedNodes::Pool(pool), Some(index)) if pool.nodes.is_some() => {
                index.members(pool).filter_map(|node| snapshot.hosts.get(&node.name)).collect()
            }
            _ => snapshot.hosts.values().filter(|info| target.counts(&info.node)).collect(),
        };
        for info in members {
            let is_routed = |resource: &str| matches!(target, ProtectedNodes::Pool(pool) if routes_resource(pool, resource));
            row.add(info, by_node.get(&*info.node.name), is_routed);
            in_a_pool.insert(&info.node.name);
        }
        row
    };
    let (mut rows, mut in_no_pool) = (Vec::from_iter(targets.map(row)), PoolRow::default());
    for (name, info) in snapshot.hosts.iter().filter(|(name, _)| !in_a_pool.contains(name)) {
        in_no_pool.add(info, by_node.get(&**name), |_| false);
    }
    rows.push(in_no_pool);
    rows
}

impl PoolRow {
    /// A resource that the pool routes counts as an accelerator, whatever its name.
    fn add(
        &mut self,
        node_info: &NodeInfo,
        requested: Option<&NodeRequests<'_>>,
        is_routed: impl Fn(&str) -> bool,
    ) {
        self.nodes += 1;
        self.pods += requested.map_or(0, |requested| requested.pods);
        for (resource, amount) in
            advertised(node_info).filter(|(name, _)| is_accelerator(name) || is_routed(name))
        {
            let used = requested
                .and_then(|requested| requested.used.get(resource).copied())
                .unwrap_or(Quantity::ZERO);
            let total = self.accelerators.entry(resource.to_owned()).or_default();
            total.used = total.used.saturating_add(used.units());
            total.free = total.free.saturating_add((amount - used).units());
        }
    }
}

fn requests_by_node(snapshot: &ClusterSnapshot) -> HashMap<&str, NodeRequests<'_>> {
    let (mut by_node, mut by_spec) = (HashMap::<_, NodeRequests<'_>>::new(), HashMap::new());
    for pod in snapshot.pods.values() {
        let Some(node) = &pod.node else { continue };
        let extended: &ResourceList<'_> =
            by_spec.entry(pod.interned.spec_identity()).or_insert_with(|| {
                let requests = pod
                    .interned
                    .scheduling()
                    .map(|scheduling| scheduling.requests)
                    .unwrap_or_default();
                requests.into_iter().filter(|(name, _)| name.contains('/')).collect()
            });
        let requested = by_node.entry(&**node).or_default();
        requested.pods += 1;
        extended
            .iter()
            .for_each(|(name, amount)| *requested.used.entry(name.clone()).or_default() += *amount);
    }
    by_node
}

fn routes_resource(pool: &Pool, resource: &str) -> bool {
    let mut conditions = pool.route.iter().flat_map(Rule::conditions);
    conditions.any(
        |condition| matches!(condition, Condition::Resources(names) if names.contains(resource)),
    )
}
