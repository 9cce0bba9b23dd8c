//! Each pool's nodes, pods and accelerators.

use std::collections::{BTreeMap, HashMap};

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

#[derive(Default)]
struct NodeRequests<'c> {
    pods: usize,
    used: ResourceList<'c>,
}

pub fn rows(policy: &Policy, snapshot: &ClusterSnapshot) -> Vec<PoolRow> {
    let loads = loads(snapshot);
    let protected_nodes = policy.control_plane_and_pools();
    let mut rows: Vec<_> = protected_nodes
        .map(|target| (target, PoolRow { name: Some(target.name().into()), ..PoolRow::default() }))
        .collect();
    let mut rest = PoolRow::default();
    for (name, host) in &snapshot.hosts {
        let (load, mut is_in_a_pool) = (loads.get(&**name), false);
        for (target, row) in rows.iter_mut().filter(|(target, _)| target.counts(&host.node)) {
            row.add(
                host,
                load,
                |resource| matches!(*target, ProtectedNodes::Pool(pool) if routes(pool, resource)),
            );
            is_in_a_pool = true;
        }
        if !is_in_a_pool {
            rest.add(host, load, |_| false);
        }
    }
    rows.into_iter().map(|(_, row)| row).chain([rest]).collect()
}

impl PoolRow {
    fn add(
        &mut self,
        host: &NodeInfo,
        load: Option<&NodeRequests<'_>>,
        is_routed: impl Fn(&str) -> bool,
    ) {
        self.nodes += 1;
        self.pods += load.map_or(0, |load| load.pods);
        for (resource, amount) in
            advertised(host).filter(|(name, _)| is_accelerator(name) || is_routed(name))
        {
            let used =
                load.and_then(|load| load.used.get(resource).copied()).unwrap_or(Quantity::ZERO);
            let total = self.accelerators.entry(resource.to_owned()).or_default();
            total.used = total.used.saturating_add(used.units());
            total.free = total.free.saturating_add((amount - used).units());
        }
    }
}

fn loads(snapshot: &ClusterSnapshot) -> HashMap<&str, NodeRequests<'_>> {
    let (mut loads, mut by_spec) = (HashMap::<_, NodeRequests<'_>>::new(), HashMap::new());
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
        let load = loads.entry(&**node).or_default();
        load.pods += 1;
        extended
            .iter()
            .for_each(|(name, amount)| *load.used.entry(name.clone()).or_default() += *amount);
    }
    loads
}

fn routes(pool: &Pool, resource: &str) -> bool {
    let mut conditions = pool.route.iter().flat_map(Rule::conditions);
    conditions.any(
        |condition| matches!(condition, Condition::Resources(names) if names.contains(resource)),
    )
}
