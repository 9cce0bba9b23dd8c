//! What takes an evicted pod's place, and where.
//!
//! Some outcomes need no scheduling: a bare pod is not replaced, for one. Each other pod is
//! replaced by a copy of itself, in a cluster that has the new taints and none of the evicted pods.
//! Identical replicas are placed together, and then added to the cluster, so that later ones
//! compete with them. If two pods of 3 CPUs are evicted and the only other node has 4 free, the
//! first replacement is `Placed` and the second is `Pending`.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::{PreviewReport, WorkloadMember};
use crate::admission::{ClusterView, Context, DryRun, Severity, UserInfo};
use crate::api::PodSpec;
use crate::policy::Policy;
use crate::reports::check::Decision;
use crate::reports::rejected_nodes::{self, Distance, RejectedNodes};
use crate::reports::workload_pods::NamedPod;
use crate::reports::{scheduler_input, unmodelled};
use crate::scheduler::{
    AssignedPod, Cluster, Eviction, NodeId, NodeInfo, PendingPod, SchedulingCycle,
};
use crate::snapshot::{ClusterSnapshot, PodRecord};

/// How many of the nodes that reject a replacement are named for each reason.
const MAX_NODES_PER_REASON: usize = 3;
/// How many groups of Pending replicas get reasons. Each costs a pass over all nodes.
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
    /// Its operator may make no other pod, or fail the workload. One that it made would fit the node.
    UpToOperator {
        node: String,
    },
    /// The policy would refuse it.
    Denied {
        reason: String,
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
        admission: Option<(&Policy, &ClusterView<'_>)>,
        cluster: &mut Cluster<'c>,
        pods: impl Iterator<Item = &'s WorkloadMember<'c>>,
    ) -> Result<Vec<Replacement>> {
        let (mut outcomes, mut replica_groups) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
        for (index, member) in pods.enumerate() {
            let WorkloadMember { workload, pod: NamedPod { name, record: pod } } = member;
            let known_outcome =
                pod.node.as_ref().and_then(|_| outcome_without_scheduling(snapshot, pod));
            if pod.node.is_some() && snapshot.is_outdated(pod) {
                self.unmodelled.insert(format!("{workload}: Its template has changed, so a replacement may differ from the evicted pod."));
            }
            outcomes.push(known_outcome.clone().unwrap_or(Replacement::None));
            if known_outcome.is_none() {
                let claims = pod
                    .interned
                    .volumes
                    .iter()
                    .filter_map(|volume| volume.claim_name(None))
                    .collect_vec();
                replica_groups
                    .entry((&name.namespace, pod.interned.identity(), claims))
                    .or_default()
                    .push((index, member));
            }
        }
        let mut explained = 0;
        for members in replica_groups.into_values() {
            let Some((_, WorkloadMember { workload, pod })) = members.first() else { continue };
            let pending_pod = match pod.record.node {
                Some(_) => scheduler_input::replacement_of(*pod)?,
                None => scheduler_input::pending_pod(*pod)?,
            };
            let pods = members.iter().map(|(_, member)| member.pod.record);
            let place = |admitted: &PendingPod<'_>| {
                place_replicas(cluster, admitted, explained < MAX_EXPLAINED, pods)
            };
            let (group_outcomes, node_ids) =
                match admit(snapshot, admission, pod.record, &pending_pod, place)? {
                    Ok(placed) => placed,
                    Err(reason) => {
                        (vec![Replacement::Denied { reason }; members.len()], Vec::new())
                    }
                };
            let is_stuck =
                group_outcomes.iter().any(|outcome| matches!(outcome, Replacement::Pending { .. }));
            explained += usize::from(is_stuck);
            self.unmodelled.extend(
                unmodelled::of(cluster, &pending_pod, &pod.record.interned, is_stuck)
                    .iter()
                    .map(|unmodelled| format!("{workload}: {}", unmodelled.note)),
            );
            for ((index, member), outcome) in members.iter().zip(group_outcomes) {
                let outcome = match outcome {
                    Replacement::Placed { node, .. } if is_up_to_an_operator(member.pod.record) => {
                        Replacement::UpToOperator { node }
                    }
                    other => other,
                };
                outcomes.get_mut(*index).into_iter().for_each(|slot| *slot = outcome.clone());
            }
            let assigned_pods = node_ids.into_iter().map(|node_id| AssignedPod {
                name: None,
                node_id,
                is_terminating: false,
            });
            cluster.add_pods(pending_pod.info, assigned_pods.collect());
        }
        Ok(outcomes)
    }
}

/// Hands `place` an evicted pod's replacement as admission leaves it, or says why it is denied. The copy may carry
/// the affinity of an earlier policy, so where it is denied, the template is tried too.
fn admit<T>(
    snapshot: &ClusterSnapshot,
    admission: Option<(&Policy, &ClusterView<'_>)>,
    evicted: &PodRecord,
    copy: &PendingPod<'_>,
    place: impl FnOnce(&PendingPod<'_>) -> T,
) -> Result<Result<T, String>> {
    let Some((policy, cluster)) =
        admission.filter(|_| evicted.node.is_some() && !evicted.owner.is_daemon_set())
    else {
        return Ok(Ok(place(copy)));
    };
    let context = Context { policy, cluster, namespace: copy.info.namespace };
    let workload =
        evicted.owner.controller().and_then(|controller| snapshot.workloads.get(controller));
    let template = workload.map(|workload| workload.template.pod()).transpose()?;
    let mut denial = None;
    for pod in [copy.pod()].iter().chain(&template) {
        let dry_run = DryRun::of(context, &UserInfo::default(), None, pod)?;
        if Decision::of(&dry_run.verdict) != Decision::Denied {
            return Ok(Ok(place(&PendingPod { spec: dry_run.stored()?.spec, ..copy.clone() })));
        }
        denial = dry_run
            .verdict
            .findings_of(Severity::Deny)
            .next()
            .map(|finding| finding.problem.clone());
    }
    Ok(Err(denial.unwrap_or_default()))
}

/// Whether it runs, and its controller is not one of Kubernetes' own. A Spark executor's is its driver.
fn is_up_to_an_operator(pod: &PodRecord) -> bool {
    pod.node.is_some()
        && !pod.owner.is_daemon_set()
        && pod
            .owner
            .controller()
            .is_some_and(|controller| controller.group.is_some() || *controller.kind == *"Pod")
}

/// The outcome of an eviction, if it does not depend on the scheduler.
fn outcome_without_scheduling(snapshot: &ClusterSnapshot, pod: &PodRecord) -> Option<Replacement> {
    let Some(controller) = pod.owner.controller() else { return Some(Replacement::None) };
    let workload = snapshot.workloads.get(controller)?;
    if workload.controller_settings.has_no_retry_left {
        return Some(Replacement::JobFails);
    }
    let names_the_node =
        Some(&*workload.template.pod().ok()?.spec.node_name) == pod.node.as_deref();
    (names_the_node && !pod.owner.is_daemon_set()).then_some(Replacement::EvictionLoop)
}

/// The outcome for each of some identical pods, and the nodes of those that were placed. Once one
/// is Pending, so are all after it, for the same reasons.
fn place_replicas<'p>(
    cluster: &Cluster<'_>,
    pending_pod: &PendingPod<'_>,
    gives_reasons: bool,
    pods: impl Iterator<Item = &'p PodRecord>,
) -> (Vec<Replacement>, Vec<NodeId>) {
    let (spec, mut cycle) = (&pending_pod.spec, SchedulingCycle::new(cluster, pending_pod));
    let (mut node_ids, mut stuck) = (Vec::new(), None);
    let mut place_on = |id: NodeId, node_info: &NodeInfo| {
        node_ids.push(id);
        let is_evicted_again = Eviction::of(&spec.tolerations, &node_info.node.taints).is_some();
        Replacement::Placed { node: node_info.node.name.clone(), is_evicted_again }
    };
    let place = |pod: &PodRecord| {
        if let Some(node) = pod.node.as_deref().filter(|_| pod.owner.is_daemon_set()) {
            let same_node = cluster.id_of(node).and_then(|id| Some((id, cluster.node_info(id)?)));
            let tolerated = same_node
                .filter(|(_, node_info)| spec.untolerated(&node_info.node).next().is_none());
            return tolerated
                .map_or(Replacement::NotRecreated, |(id, node_info)| place_on(id, node_info));
        }
        let next = if stuck.is_none() { cycle.place_next() } else { None };
        match next.and_then(|id| Some((id, cluster.node_info(id)?))) {
            Some((id, node_info)) => place_on(id, node_info),
            None if gives_reasons => {
                stuck.get_or_insert_with(|| pending(cluster, spec, &cycle)).clone()
            }
            None => {
                stuck.insert(Replacement::Pending { summary: None, rejected: Vec::new() }).clone()
            }
        }
    };
    (pods.map(place).collect(), node_ids)
}

fn pending(cluster: &Cluster<'_>, spec: &PodSpec<'_>, cycle: &SchedulingCycle<'_>) -> Replacement {
    let filtered = cycle.filter_nodes();
    let rejected = rejected_nodes::group_by_reason(
        cluster,
        &filtered.rejected,
        MAX_NODES_PER_REASON,
        |_, failure| (spec, Distance::of(std::slice::from_ref(failure))),
    );
    Replacement::Pending { summary: filtered.summary, rejected }
}
