//! Finds a node for each evicted pod's replacement, and for each Pending pod.
//!
//! A replacement is a copy of the pod, in a cluster that has the new taints and none of the evicted pods.
//! Identical replicas are placed together, and then added to the cluster, so that later ones
//! compete with them. If two pods of 3 CPUs are evicted and the only other node has 4 free, the
//! replacement with the higher priority is `Placed` and the other is `Pending`. One that other pods
//! can let in, as by pod affinity, is tried again after them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;

use super::WorkloadMember;
use super::replacement::{Replacement, is_up_to_an_operator, outcome_without_scheduling};
use crate::admission::{ClusterView, Context, DryRun, Severity, UserInfo};
use crate::api::{PodSpec, SchedulingSpec};
use crate::policy::Policy;
use crate::reports::check::Decision;
use crate::reports::rejected_nodes::{self, Distance};
use crate::reports::workload_pods::NamedPod;
use crate::reports::{scheduler_input, unmodelled};
use crate::scheduler::{
    AssignedPod, Cluster, Eviction, FilterFailure, FilterResult, NodeId, NodeInfo, PendingPod,
    SchedulingCycle,
};
use crate::snapshot::{ClusterSnapshot, PodRecord};

/// How many of the nodes that reject a replacement are named for each reason.
const MAX_NODES_PER_REASON: usize = 3;
/// How many groups of Pending replicas get reasons. Each costs a pass over all nodes.
const MAX_EXPLAINED: usize = 100;
/// The longest chain of workloads that wait for each other which is followed.
const MAX_ROUNDS: usize = 16;
const CONTESTED_NOTE: &str = "The new pods compete for room. The real scheduler's order and ranking may leave other ones Pending.";

/// Identical pods, each with its position among all those that are being placed.
type Replicas<'s, 'c> = Vec<(usize, &'s WorkloadMember<'c>)>;

/// Places pods in a cluster, and notes what that leaves out of account.
pub(super) struct Placer<'p, 'c> {
    snapshot: &'p ClusterSnapshot,
    cluster: Cluster<'c>,
    /// The nodes that have been given a pod.
    used_nodes: HashSet<NodeId>,
    pub unmodelled: BTreeSet<String>,
}

/// What became of some identical pods.
#[derive(Default)]
struct PlacedReplicas {
    outcomes: Vec<Replacement>,
    node_ids: Vec<NodeId>,
    /// Whether one is Pending, and lacks room on a node that another workload's new pod was given.
    is_contested: bool,
}

impl<'p, 'c> Placer<'p, 'c> {
    pub fn new(snapshot: &'p ClusterSnapshot, cluster: Cluster<'c>) -> Self {
        Self { snapshot, cluster, used_nodes: HashSet::new(), unmodelled: BTreeSet::new() }
    }

    /// What becomes of each pod, or of the one that takes its place, in the same order.
    pub fn place_all(
        &mut self,
        admission: Option<(&Policy, &ClusterView<'_>)>,
        pods: &[&WorkloadMember<'c>],
    ) -> Result<Vec<Replacement>> {
        let (mut outcomes, mut waiting) = self.group(pods);
        for round in 0..MAX_ROUNDS {
            let (mut explained, mut has_placed_any) = (0, false);
            for mut replicas in std::mem::take(&mut waiting) {
                let Some(&(_, WorkloadMember { workload, pod })) = replicas.first() else {
                    continue;
                };
                let pending_pod = match pod.record.node {
                    Some(_) => scheduler_input::replacement_of(*pod)?,
                    None => scheduler_input::pending_pod(*pod)?,
                };
                let place = |admitted: &PendingPod<'_>| {
                    // If nothing has changed for them, they keep the reasons that they have.
                    if round > 0
                        && SchedulingCycle::new(&self.cluster, admitted).place_next().is_none()
                    {
                        return PlacedReplicas::default();
                    }
                    let records = replicas.iter().map(|(_, member)| member.pod.record);
                    self.place_replicas(admitted, explained < MAX_EXPLAINED, records)
                };
                let placed = admit(self.snapshot, admission, pod.record, &pending_pod, place)?
                    .unwrap_or_else(|reason| PlacedReplicas {
                        outcomes: vec![Replacement::Denied { reason }; replicas.len()],
                        ..PlacedReplicas::default()
                    });
                for ((index, _), outcome) in replicas.iter().zip(placed.outcomes) {
                    outcomes.get_mut(*index).into_iter().for_each(|slot| *slot = outcome.clone());
                }
                replicas.retain(|(index, _)| {
                    matches!(outcomes.get(*index), Some(Replacement::Pending { .. }))
                });
                let is_stuck = !replicas.is_empty();
                explained += usize::from(is_stuck);
                has_placed_any |= !placed.node_ids.is_empty();
                let notes =
                    unmodelled::of(&self.cluster, &pending_pod, &pod.record.interned, is_stuck);
                self.unmodelled
                    .extend(notes.iter().map(|left_out| format!("{workload}: {}", left_out.note)));
                self.unmodelled.extend(placed.is_contested.then(|| CONTESTED_NOTE.into()));
                if is_stuck && other_pods_can_let_in(&pending_pod.info.scheduling) {
                    waiting.push(replicas);
                }
                self.add(pending_pod, placed.node_ids);
            }
            if !has_placed_any {
                break;
            }
        }
        Ok(outcomes)
    }

    /// The outcomes that need no scheduling, and the other pods in the order of the scheduler's queue.
    fn group<'s>(
        &mut self,
        pods: &[&'s WorkloadMember<'c>],
    ) -> (Vec<Replacement>, Vec<Replicas<'s, 'c>>) {
        let (mut outcomes, mut groups) = (Vec::new(), IndexMap::<_, Replicas<'_, '_>>::new());
        let by_controller = pods.iter().counts_by(|member| member.pod.record.owner.controller());
        for (index, &member) in pods.iter().enumerate() {
            let WorkloadMember { workload, pod: NamedPod { name, record: pod } } = member;
            let evicted = by_controller.get(&pod.owner.controller()).copied().unwrap_or(0);
            let known_outcome = pod
                .node
                .as_ref()
                .and_then(|_| outcome_without_scheduling(self.snapshot, pod, evicted));
            if pod.node.is_some() && self.snapshot.is_outdated(pod) {
                self.unmodelled.insert(format!("{workload}: Its template has changed, so a replacement may differ from the evicted pod."));
            }
            if known_outcome.is_none() {
                let volumes = pod.interned.volumes.iter();
                let claims = volumes.filter_map(|volume| volume.claim_name(None)).collect_vec();
                let key = (&name.namespace, pod.interned.identity(), claims);
                groups.entry(key).or_default().push((index, member));
            }
            outcomes.push(known_outcome.unwrap_or(Replacement::None));
        }
        let priority = |replicas: &Replicas<'_, '_>| {
            let (_, member) = replicas.first()?;
            member.pod.record.interned.scheduling().ok()?.priority
        };
        let groups = groups.into_values();
        let queue =
            groups.sorted_by_cached_key(|replicas| Reverse(priority(replicas).unwrap_or(0)));
        (outcomes, queue.collect())
    }

    fn add(&mut self, pod: PendingPod<'c>, node_ids: Vec<NodeId>) {
        if node_ids.is_empty() {
            return;
        }
        self.used_nodes.extend(&node_ids);
        let assigned = |node_id| AssignedPod { name: None, node_id, is_terminating: false };
        self.cluster.add_pods(pod.info, node_ids.into_iter().map(assigned).collect());
    }

    /// Once one of the pods is Pending, so are all after it, for the same reasons.
    fn place_replicas<'r>(
        &self,
        pending_pod: &PendingPod<'_>,
        gives_reasons: bool,
        pods: impl Iterator<Item = &'r PodRecord>,
    ) -> PlacedReplicas {
        let (cluster, spec) = (&self.cluster, &pending_pod.spec);
        let mut cycle = SchedulingCycle::new(cluster, pending_pod);
        let (mut placed, mut stuck) = (PlacedReplicas::default(), None);
        let with_info = |id: NodeId| Some((id, cluster.node_info(id)?));
        for pod in pods {
            let own_node = pod.node.as_deref().filter(|_| pod.owner.is_daemon_set());
            let is_tolerated =
                |(_, info): &(NodeId, &NodeInfo)| spec.untolerated(&info.node).next().is_none();
            let chosen = match own_node {
                Some(node) => cluster.id_of(node).and_then(with_info).filter(is_tolerated),
                None if stuck.is_none() => cycle.place_next().and_then(with_info),
                None => None,
            };
            placed.node_ids.extend(chosen.map(|(id, _)| id));
            let outcome = match chosen.map(|(_, info)| &info.node) {
                Some(node) if is_up_to_an_operator(pod) => {
                    Replacement::UpToOperator { node: node.name.clone() }
                }
                Some(node) => Replacement::Placed {
                    node: node.name.clone(),
                    is_evicted_again: Eviction::of(&spec.tolerations, &node.taints).is_some(),
                },
                None if own_node.is_some() => Replacement::NotRecreated,
                None if gives_reasons => stuck
                    .get_or_insert_with(|| {
                        let filtered = cycle.filter_nodes();
                        placed.is_contested = self.is_contested(&filtered);
                        self.pending(spec, filtered)
                    })
                    .clone(),
                None => stuck
                    .insert(Replacement::Pending { summary: None, rejected: Vec::new() })
                    .clone(),
            };
            placed.outcomes.push(outcome);
        }
        placed
    }

    fn is_contested(&self, filtered: &FilterResult<'_>) -> bool {
        filtered.rejected.iter().any(|(id, failure)| {
            matches!(failure, FilterFailure::InsufficientResources(lacking) if lacking.iter().all(|resource| !resource.is_absent))
                && self.used_nodes.contains(id)
        })
    }

    fn pending(&self, spec: &PodSpec<'_>, filtered: FilterResult<'_>) -> Replacement {
        let rejected = rejected_nodes::group_by_reason(
            &self.cluster,
            &filtered.rejected,
            MAX_NODES_PER_REASON,
            |_, failure| (spec, Distance::of(std::slice::from_ref(failure))),
        );
        Replacement::Pending { summary: filtered.summary, rejected }
    }
}

/// Whether a node that rejects the pod may take it once other pods have been placed.
fn other_pods_can_let_in(scheduling: &SchedulingSpec<'_>) -> bool {
    !scheduling.pod_affinity.required.is_empty() || scheduling.hard_spread().next().is_some()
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
