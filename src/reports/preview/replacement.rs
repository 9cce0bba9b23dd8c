//! What takes an evicted pod's place, and where.

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::{PreviewReport, WorkloadMember};
use crate::api::PodSpec;
use crate::reports::rejected_nodes::{self, RejectedNodes};
use crate::reports::scheduler_input;
use crate::reports::workload_pods::NamedPod;
use crate::scheduler::{
    AssignedPod, Cluster, Eviction, NodeId, NodeInfo, PendingPod, SchedulingCycle,
};
use crate::snapshot::{ClusterSnapshot, PodRecord};

/// A summary says how many nodes refuse. The reasons name this many of each.
const MAX_REFUSERS: usize = 3;
/// Giving reasons takes a look at every node, and nobody reads more than these.
const MAX_EXPLAINED: usize = 100;

#[derive(Clone, Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Replacement {
    /// A bare pod.
    None,
    /// A DaemonSet makes no pod for a node whose taints it does not tolerate.
    NotRecreated,
    /// Its Job has no retry left.
    JobFails,
    /// Its template names the node, so each replacement is put there and evicted.
    #[serde(rename = "loops")]
    EvictionLoop,
    Placed {
        node: String,
        is_evicted_again: bool,
    },
    Pending {
        summary: Option<String>,
        rejected: Vec<RejectedNodes>,
    },
}

impl PreviewReport {
    /// What becomes of each pod, or of the one that takes its place, in the same order.
    pub(super) fn place_all<'s, 'c: 's>(
        &mut self,
        snapshot: &ClusterSnapshot,
        cluster: &mut Cluster<'c>,
        pods: impl Iterator<Item = &'s WorkloadMember<'c>>,
    ) -> Result<Vec<Replacement>> {
        let (mut outcomes, mut cohorts) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
        for (index, member) in pods.enumerate() {
            let WorkloadMember { workload, pod: NamedPod { name, record: pod } } = member;
            let fate = pod.node.as_ref().and_then(|_| sealed_fate(snapshot, pod));
            if pod.node.is_some() && snapshot.is_outdated(pod) {
                self.unmodelled.insert(format!("{workload}: Its template has changed, so a replacement may differ from the evicted pod."));
            }
            outcomes.push(fate.clone().unwrap_or(Replacement::None));
            if fate.is_none() {
                cohorts
                    .entry((&name.namespace, pod.interned.identity()))
                    .or_default()
                    .push((index, member));
            }
        }
        let mut explained = 0;
        for members in cohorts.into_values() {
            let Some((_, WorkloadMember { workload, pod })) = members.first() else { continue };
            let pending_pod = scheduler_input::pending_pod(*pod)?;
            let (found, hosts) = place_alike(
                cluster,
                &pending_pod,
                explained < MAX_EXPLAINED,
                members.iter().map(|(_, member)| member.pod.record),
            );
            let is_stuck = found.iter().any(|one| matches!(one, Replacement::Pending { .. }));
            explained += usize::from(is_stuck);
            self.unmodelled.extend(
                scheduler_input::unmodelled(cluster, &pending_pod, is_stuck)
                    .iter()
                    .map(|note| format!("{workload}: {note}")),
            );
            for ((index, _), outcome) in members.iter().zip(found) {
                outcomes.get_mut(*index).into_iter().for_each(|slot| *slot = outcome.clone());
            }
            let assigned_pods = hosts.into_iter().map(|host| AssignedPod {
                name: None,
                host,
                is_terminating: false,
            });
            cluster.add_pods(pending_pod.info, assigned_pods.collect());
        }
        Ok(outcomes)
    }
}

/// What follows an eviction whatever the scheduler would say.
fn sealed_fate(snapshot: &ClusterSnapshot, pod: &PodRecord) -> Option<Replacement> {
    let Some(controller) = pod.owner.controller() else { return Some(Replacement::None) };
    let workload = snapshot.workloads.get(controller)?;
    if workload.controller_settings.has_no_retry_left {
        return Some(Replacement::JobFails);
    }
    let names_the_node =
        Some(&*workload.template.pod().ok()?.spec.node_name) == pod.node.as_deref();
    (names_the_node && !pod.owner.is_daemon_set()).then_some(Replacement::EvictionLoop)
}

/// Once one is stuck, so are all after it, and for the same reasons.
fn place_alike<'p>(
    cluster: &Cluster<'_>,
    pending_pod: &PendingPod<'_>,
    gives_reasons: bool,
    pods: impl Iterator<Item = &'p PodRecord>,
) -> (Vec<Replacement>, Vec<NodeId>) {
    let (spec, mut cycle) = (&pending_pod.spec, SchedulingCycle::new(cluster, pending_pod));
    let (mut hosts, mut stuck) = (Vec::new(), None);
    let mut on = |id: NodeId, host: &NodeInfo| {
        hosts.push(id);
        let is_evicted_again = Eviction::of(&spec.tolerations, &host.node.taints).is_some();
        Replacement::Placed { node: host.node.name.clone(), is_evicted_again }
    };
    let place = |pod: &PodRecord| {
        if let Some(node) = pod.node.as_deref().filter(|_| pod.owner.is_daemon_set()) {
            let own = cluster.id_of(node).and_then(|id| Some((id, cluster.host(id)?)));
            let open = own.filter(|(_, host)| spec.untolerated(&host.node).next().is_none());
            return open.map_or(Replacement::NotRecreated, |(id, host)| on(id, host));
        }
        let next = if stuck.is_none() { cycle.place_next() } else { None };
        match next.and_then(|id| Some((id, cluster.host(id)?))) {
            Some((id, host)) => on(id, host),
            None if gives_reasons => {
                stuck.get_or_insert_with(|| pending(cluster, spec, &cycle)).clone()
            }
            None => {
                stuck.insert(Replacement::Pending { summary: None, rejected: Vec::new() }).clone()
            }
        }
    };
    (pods.map(place).collect(), hosts)
}

fn pending(
    cluster: &Cluster<'_>,
    spec: &PodSpec<'_>,
    cycle: &SchedulingCycle<'_, '_>,
) -> Replacement {
    let filter_nodes = cycle.filter_nodes();
    let rejected = rejected_nodes::sample(cluster, spec, &filter_nodes.refused, MAX_REFUSERS);
    Replacement::Pending { summary: filter_nodes.summary, rejected }
}
