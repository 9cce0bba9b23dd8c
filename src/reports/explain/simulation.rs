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

/// Everything but the pod, which a remedy may change.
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
        let PodState::Written(kind) = self.target.source else {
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
        let (pod, facts) = (written.pod(), ClusterView::given(&self.snapshot.store));
        let Some(policy) = self.policy else {
            schedule(&PendingPod { info, spec: as_created(&facts, kind, &pod).0.spec });
            return Ok(None);
        };
        let context = Context { policy, cluster: &facts, namespace: info.namespace };
        let dry_run = DryRun::of(context, &UserInfo::default(), kind, &pod)?;
        if dry_run.verdict.is_allowed() {
            schedule(&PendingPod { info, spec: dry_run.stored()?.spec });
        }
        Ok(Some(AdmissionResult::of(context, dry_run)))
    }

    /// Whether a policy, if there is one, would let a stored pod be created again with this spec.
    pub fn permits(&self, changed: &PendingPod<'_>) -> bool {
        let (Some(policy), PodState::Stored) = (self.policy, self.target.source) else {
            return true;
        };
        let (pod, facts) = (changed.pod(), ClusterView::given(&self.snapshot.store));
        let context = Context { policy, cluster: &facts, namespace: changed.info.namespace };
        DryRun::of(context, &UserInfo::default(), None, &pod)
            .is_ok_and(|own| own.verdict.is_allowed() && own.verdict.patch.is_empty())
    }

    pub fn missing_runtime_class(&self) -> Option<String> {
        let name = &self.target.written.spec.runtime_class_name;
        let is_known = self.snapshot.store.runtime_classes.contains_key(&ObjectName::global(name));
        (self.target.source != PodState::Stored && !name.is_empty() && !is_known)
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
    Named(Option<NodeId>),
}

pub struct Simulation<'a, 'c> {
    cluster: &'a Cluster<'c>,
    cycle: SchedulingCycle<'a, 'c>,
    way: PlacementMethod,
    wanted: usize,
    /// A DaemonSet's nodes that have their pod.
    served: Vec<bool>,
}

pub struct SimulationResult<'a> {
    pub wanted: usize,
    pub placed: Vec<NodeId>,
    /// How the first pod that is left over fits.
    pub stuck: Option<FilterResult<'a>>,
}

impl<'a, 'c: 'a> Simulation<'a, 'c> {
    pub fn new(input: &SimulationInput<'a, 'c>, pending_pod: &'a PendingPod<'a>) -> Self {
        let SimulationInput { cluster, target, .. } = *input;
        let way = match &*pending_pod.spec.node_name {
            "" if target.is_daemon_set() => PlacementMethod::DaemonSet,
            "" => PlacementMethod::Scheduler,
            name => PlacementMethod::Named(cluster.id_of(name)),
        };
        let (wanted, served) = (target.wanted.unwrap_or(1), vec![false; cluster.hosts().len()]);
        Self { cluster, cycle: SchedulingCycle::new(cluster, pending_pod), way, wanted, served }
    }

    /// Everything that keeps the next pod off the node.
    pub fn failures(&self, id: NodeId) -> impl Iterator<Item = FilterFailure<'a>> {
        let is_elsewhere = matches!(self.way, PlacementMethod::Named(named) if named != Some(id))
            || self.served.get(id) == Some(&true);
        let counts = move |failure: &FilterFailure<'_>| match (self.way, failure) {
            (PlacementMethod::Scheduler, _)
            | (
                _,
                FilterFailure::NodeAffinity
                | FilterFailure::HostPortTaken(..)
                | FilterFailure::InsufficientResources(_),
            ) => true,
            (PlacementMethod::Named(_), FilterFailure::UntoleratedTaint(taint)) => {
                taint.effect == TaintEffect::NoExecute
            }
            // Each of a DaemonSet's pods is pinned to one node, which is then its only domain.
            (PlacementMethod::Named(_), _)
            | (PlacementMethod::DaemonSet, FilterFailure::MaxSkew { .. }) => false,
            (PlacementMethod::DaemonSet, _) => true,
        };
        is_elsewhere
            .then_some(FilterFailure::NotNamed)
            .into_iter()
            .chain(self.cycle.failures(id).into_iter().filter(counts))
    }

    pub fn filter_nodes(&self) -> FilterResult<'a> {
        let mut filter_nodes = self.cycle.filter_nodes_by(|id| self.failures(id).next());
        if self.way != PlacementMethod::Scheduler {
            // The scheduler's sentence is about a pod that it never sees in this form.
            filter_nodes.summary = None;
            filter_nodes.refused.retain(|(id, _)| self.served.get(*id) != Some(&true));
        }
        filter_nodes
    }

    pub fn run(&mut self) -> SimulationResult<'a> {
        let mut placed = Vec::new();
        if self.way == PlacementMethod::DaemonSet {
            let is_shut = |id| {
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
                self.cluster.hosts().map(|(id, _)| id).filter(|id| !is_shut(*id)).collect();
            placed.extend(eligible.iter().filter_map(|id| self.place_on(*id)));
            let is_stuck = placed.len() < eligible.len() || eligible.is_empty();
            return SimulationResult {
                wanted: eligible.len(),
                placed,
                stuck: is_stuck.then(|| self.filter_nodes()),
            };
        }
        while placed.len() < self.wanted {
            let next = match self.way {
                PlacementMethod::Named(named) => named.and_then(|id| self.place_on(id)),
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
        *self.served.get_mut(id)? = self.way == PlacementMethod::DaemonSet;
        Some(id)
    }
}
