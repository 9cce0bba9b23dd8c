//! Takes a pod through the API server, and then its replicas through the scheduler.

use std::rc::Rc;

use anyhow::Result;

use super::target::{ExplainTarget, PodState};
use crate::admission::{ClusterView, Context, DryRun, UserInfo, as_created};
use crate::api::{ObjectName, TaintEffect};
use crate::policy::Policy;
use crate::reports::check::AdmissionResult;
use crate::scheduler::{Cluster, FilterFailure, FilterResult, NodeId, PendingPod, SchedulingCycle};
use crate::snapshot::ClusterSnapshot;

/// What all simulations of one target share. The pod is passed separately, since the search for
/// the smallest change varies it.
pub struct SimulationInput<'s, 'c> {
    pub snapshot: &'s ClusterSnapshot,
    pub cluster: &'s Cluster<'c>,
    pub policy: Option<&'s Policy>,
    pub target: &'s ExplainTarget<'s>,
}

impl SimulationInput<'_, '_> {
    /// Hands `schedule` the pod as it would be stored, unless the policy refuses it.
    pub fn admit(
        &self,
        written: &PendingPod<'_>,
        schedule: impl FnOnce(&PendingPod<'_>),
    ) -> Result<Option<AdmissionResult>> {
        let PodState::Unsubmitted(source) = self.target.state else {
            schedule(written);
            return Ok(None);
        };
        let mut info = written.info.clone();
        if let Some(class) = self
            .snapshot
            .store
            .runtime_classes
            .get(&ObjectName::global(&written.spec.runtime_class_name))
        {
            Rc::make_mut(&mut info.scheduling).add_overhead(&class.overhead);
        }
        let (pod, view) = (written.pod(), ClusterView::given(&self.snapshot.store));
        let Some(policy) = self.policy else {
            schedule(&PendingPod { info, spec: as_created(&view, source, &pod).0.spec });
            return Ok(None);
        };
        let context = Context { policy, cluster: &view, namespace: info.namespace };
        let dry_run = DryRun::of(context, &UserInfo::default(), source, &pod)?;
        if dry_run.verdict.is_allowed() {
            schedule(&PendingPod { info, spec: dry_run.stored()?.spec });
        }
        Ok(Some(AdmissionResult::of(context, dry_run)))
    }

    /// Whether the policy would admit a changed copy of a stored pod as it is. True for a pod that
    /// is not stored, which [`Self::admit`] checks.
    pub fn would_admit_unpatched(&self, changed: &PendingPod<'_>) -> bool {
        let (Some(policy), PodState::Stored) = (self.policy, self.target.state) else {
            return true;
        };
        let (pod, view) = (changed.pod(), ClusterView::given(&self.snapshot.store));
        let context = Context { policy, cluster: &view, namespace: changed.info.namespace };
        DryRun::of(context, &UserInfo::default(), None, &pod)
            .is_ok_and(|dry_run| dry_run.verdict.is_allowed() && dry_run.verdict.patch.is_empty())
    }

    pub fn missing_runtime_class(&self) -> Option<String> {
        let name = &self.target.written.spec.runtime_class_name;
        let is_known = self.snapshot.store.runtime_classes.contains_key(&ObjectName::global(name));
        (self.target.state != PodState::Stored && !name.is_empty() && !is_known)
            .then(|| format!("RuntimeClass \"{name}\" was not found, so its selectors, tolerations and overhead are left out."))
    }
}

/// How a pod gets its node.
#[derive(Clone, Copy, PartialEq)]
enum PlacementMethod {
    Scheduler,
    /// One to each node that its selectors and tolerations allow.
    DaemonSet,
    /// By `nodeName`, where only the kubelet checks. `None` if there is no such node.
    NodeName(Option<NodeId>),
}

/// Places one pod's replicas, one after another.
pub struct Simulation<'a, 'c> {
    cluster: &'a Cluster<'c>,
    cycle: SchedulingCycle<'a>,
    method: PlacementMethod,
    wanted: usize,
    /// By node ID, whether the DaemonSet's pod has been placed there.
    has_daemon_pod: Vec<bool>,
}

pub struct SimulationResult<'a> {
    pub wanted: usize,
    pub placed: Vec<NodeId>,
    /// Why the first replica that cannot be placed fits no node.
    pub stuck: Option<FilterResult<'a>>,
}

impl<'a, 'c: 'a> Simulation<'a, 'c> {
    pub fn new(input: &SimulationInput<'a, 'c>, pending_pod: &'a PendingPod<'a>) -> Self {
        let SimulationInput { cluster, target, .. } = *input;
        let method = match &*pending_pod.spec.node_name {
            "" if target.is_daemon_set() => PlacementMethod::DaemonSet,
            "" => PlacementMethod::Scheduler,
            name => PlacementMethod::NodeName(cluster.id_of(name)),
        };
        let (wanted, has_daemon_pod) =
            (target.wanted.unwrap_or(1), vec![false; cluster.nodes().len()]);
        Self {
            cluster,
            cycle: SchedulingCycle::new(cluster, pending_pod),
            method,
            wanted,
            has_daemon_pod,
        }
    }

    /// Everything that keeps the next pod off the node.
    pub fn failures(&self, id: NodeId) -> impl Iterator<Item = FilterFailure<'a>> {
        let is_elsewhere = matches!(self.method, PlacementMethod::NodeName(named) if named != Some(id))
            || self.has_daemon_pod.get(id) == Some(&true);
        let applies = move |failure: &FilterFailure<'_>| match (self.method, failure) {
            (PlacementMethod::Scheduler, _)
            | (
                _,
                FilterFailure::NodeAffinity
                | FilterFailure::HostPortTaken(..)
                | FilterFailure::InsufficientResources(_),
            ) => true,
            (PlacementMethod::NodeName(_), FilterFailure::UntoleratedTaint(taint)) => {
                taint.effect == TaintEffect::NoExecute
            }
            // Each of a DaemonSet's pods is pinned to one node, which is then its only domain.
            (PlacementMethod::NodeName(_), _)
            | (PlacementMethod::DaemonSet, FilterFailure::MaxSkew { .. }) => false,
            (PlacementMethod::DaemonSet, _) => true,
        };
        is_elsewhere
            .then_some(FilterFailure::NotNamed)
            .into_iter()
            .chain(self.cycle.failures(id).into_iter().filter(applies))
    }

    pub fn filter_nodes(&self) -> FilterResult<'a> {
        let mut filtered = self.cycle.filter_nodes_by(|id| self.failures(id).next());
        if self.method != PlacementMethod::Scheduler {
            // The scheduler never filters all nodes for such a pod, so it has no summary to give.
            filtered.summary = None;
            filtered.rejected.retain(|(id, _)| self.has_daemon_pod.get(*id) != Some(&true));
        }
        filtered
    }

    pub fn run(&mut self) -> SimulationResult<'a> {
        let mut placed = Vec::new();
        if self.method == PlacementMethod::DaemonSet {
            let is_ineligible = |id| {
                self.failures(id).any(|failure| {
                    matches!(
                        failure,
                        FilterFailure::NotNamed
                            | FilterFailure::UntoleratedTaint(_)
                            | FilterFailure::NodeAffinity
                    )
                })
            };
            let eligible: Vec<_> =
                self.cluster.nodes().map(|(id, _)| id).filter(|id| !is_ineligible(*id)).collect();
            placed.extend(eligible.iter().filter_map(|id| self.place_on(*id)));
            let is_stuck = placed.len() < eligible.len() || eligible.is_empty();
            return SimulationResult {
                wanted: eligible.len(),
                placed,
                stuck: is_stuck.then(|| self.filter_nodes()),
            };
        }
        while placed.len() < self.wanted {
            let next = match self.method {
                PlacementMethod::NodeName(named) => named.and_then(|id| self.place_on(id)),
                _ => self.cycle.place_next(),
            };
            let Some(id) = next else { break };
            placed.push(id);
        }
        SimulationResult {
            wanted: self.wanted,
            stuck: (placed.len() < self.wanted).then(|| self.filter_nodes()),
            placed,
        }
    }

    fn place_on(&mut self, id: NodeId) -> Option<NodeId> {
        if self.failures(id).next().is_some() {
            return None;
        }
        self.cycle.place(id);
        *self.has_daemon_pod.get_mut(id)? = self.method == PlacementMethod::DaemonSet;
        Some(id)
    }
}
