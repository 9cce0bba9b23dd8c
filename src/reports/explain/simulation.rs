//! Takes a pod through the API server, and then its replicas through the scheduler.

use std::rc::Rc;

use anyhow::Result;

use super::target::{ExplainTarget, PodState};
use crate::admission::{
    ClusterView, Context, DryRun, Misplacement, RunningPodCheck, UserInfo, as_created,
};
use crate::api::{
    ObjectName, PodSpec, RequiredNodeAffinity, TaintEffect, TemplateSource, Text, Toleration,
    WorkloadKind,
};
use crate::policy::Policy;
use crate::reports::check::AdmissionResult;
use crate::scheduler::{
    Cluster, FilterFailure, FilterResult, NodeId, PendingPod, PodClaim, SchedulingCycle,
};
use crate::snapshot::{ClusterSnapshot, NamespaceDefaults};

/// What all simulations of one target share. The pod is passed separately, since the search for
/// the smallest change varies it.
pub struct SimulationInput<'s, 'c> {
    pub snapshot: &'s ClusterSnapshot,
    pub cluster: &'s Cluster<'c>,
    pub policy: Option<&'s Policy>,
    pub target: &'s ExplainTarget<'s>,
    /// What ExtendedResourceToleration will add to its pods.
    pub added_tolerations: &'s [Toleration<'s>],
}

impl SimulationInput<'_, '_> {
    /// Hands `schedule` the pod as it would be stored, unless the policy refuses it.
    pub fn admit(
        &self,
        written: &PendingPod<'_>,
        schedule: impl FnOnce(&PendingPod<'_>),
    ) -> Result<Option<AdmissionResult>> {
        let (defaults, mut written) = (self.namespace_defaults(), written.clone());
        defaults.add_to(&mut written.spec);
        written.spec.tolerations.extend_from_slice(self.added_tolerations);
        let PodState::Unsubmitted(source) = self.target.state else {
            schedule(&written);
            return Ok(None);
        };
        let schedule = |spec: PodSpec<'_>| {
            let mut info = written.info.clone();
            if let Some(class) = self
                .snapshot
                .store
                .runtime_classes
                .get(&ObjectName::global(&spec.runtime_class_name))
            {
                Rc::make_mut(&mut info.scheduling).add_overhead(&class.overhead);
            }
            schedule(&PendingPod { info, spec, volumes: written.volumes.clone() });
        };
        let (pod, view) = (written.pod(), ClusterView::given(&self.snapshot.store));
        let Some(policy) = self.policy else {
            schedule(as_created(&view, source, &pod).0.spec);
            return Ok(None);
        };
        let context = Context { policy, cluster: &view, namespace: written.info.namespace };
        let dry_run = DryRun::of(context, &UserInfo::default(), source, &pod)?;
        if dry_run.verdict.is_allowed() {
            schedule(dry_run.stored()?.spec);
        }
        Ok(Some(AdmissionResult::of(context, dry_run)))
    }

    /// What its namespace's annotations give the pod, or gave it.
    pub fn namespace_defaults(&self) -> NamespaceDefaults<'_> {
        let ExplainTarget { written, state, .. } = self.target;
        let defaults = self.snapshot.namespace_defaults(written.info.namespace);
        if *state == PodState::Stored { defaults.as_given_to(&written.spec) } else { defaults }
    }

    /// Why the pod is not created, or never reaches the scheduler.
    pub fn refusal(&self) -> Option<String> {
        let ExplainTarget {
            written: PendingPod { spec, info, .. },
            replica_failure,
            waits_for_a_node,
            ..
        } = self.target;
        let store = &self.snapshot.store;
        let conflict = self.namespace_defaults().node_selector.into_iter().find_map(|(key, given)| {
            let own = spec.node_selector.get(&*key).filter(|own| ***own != *given)?;
            Some(format!("The API server refuses its pods: its nodeSelector has {key}={own}, and its namespace's annotation has {key}={given}."))
        });
        let missing_template = spec.resource_claims.iter().filter(|_| *waits_for_a_node).find_map(|claim| {
            let name = claim.resource_claim_template_name.as_ref()?;
            (!store.claim_templates.contains_key(&ObjectName::within(info.namespace, name)))
                .then(|| format!("It needs ResourceClaimTemplate \"{name}\", which is not among the objects that were read."))
        });
        let reported =
            replica_failure.map(|message| format!("The API server refuses its pods: {message}"));
        reported.or(conflict).or(missing_template)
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

    /// Why today's policy would stop a stored pod on its way to the best node: at its gate, or its binding.
    pub fn later_denial(&self, best: Option<NodeId>) -> Option<String> {
        let policy = self
            .policy
            .filter(|_| self.target.state == PodState::Stored && self.target.waits_for_a_node)?;
        let (pod, view) =
            (self.target.interned.pod().ok()?, ClusterView::given(&self.snapshot.store));
        let check = RunningPodCheck::of(
            Context { policy, cluster: &view, namespace: self.target.written.info.namespace },
            &pod,
        )?;
        let node = &self.cluster.node_info(best?)?.node.name;
        let is_stopped = |misplacement: &Misplacement<'_>| {
            pod.spec.is_gated() || matches!(misplacement, Misplacement::Inside(_))
        };
        let misplacement = check.on(node).into_iter().find(is_stopped)?;
        Some(format!(
            "Today's policy will not let it onto {}, which is {misplacement}. Create the pod again, so that it is routed anew.",
            Text::from(&**node)
        ))
    }

    pub fn missing_runtime_class(&self) -> Option<String> {
        let name = &self.target.written.spec.runtime_class_name;
        let is_known = self.snapshot.store.runtime_classes.contains_key(&ObjectName::global(name));
        (self.target.state != PodState::Stored && !name.is_empty() && !is_known)
            .then(|| format!("RuntimeClass \"{name}\" was not found, so its selectors, tolerations and overhead are left out."))
    }
}

/// How a pod gets its node.
enum PlacementMethod<'a> {
    Scheduler,
    /// One to each node that this spec allows. It is the template's, since the controller picks the nodes
    /// before admission adds anything to a pod.
    DaemonSet(Box<PodSpec<'a>>),
    /// By `nodeName`, where only the kubelet checks. `None` if there is no such node.
    NodeName(Option<NodeId>),
}

/// Places one pod's replicas, one after another.
pub struct Simulation<'a, 'c> {
    cluster: &'a Cluster<'c>,
    pod: &'a PendingPod<'a>,
    cycle: SchedulingCycle<'a>,
    method: PlacementMethod<'a>,
    wanted: usize,
    /// By node ID, why a DaemonSet makes no pod there.
    template_failures: Vec<Vec<FilterFailure<'a>>>,
}

pub struct SimulationResult<'a> {
    pub wanted: usize,
    pub placed: Vec<NodeId>,
    /// Why the first replica that cannot be placed fits no node. For a DaemonSet that has pods, only the
    /// nodes where one is stuck are in it.
    pub stuck: Option<FilterResult<'a>>,
}

impl<'a, 'c: 'a> Simulation<'a, 'c> {
    /// `admitted` is what admission has made of `written`.
    pub fn new(
        input: &SimulationInput<'a, 'c>,
        written: &PendingPod<'a>,
        admitted: &'a PendingPod<'a>,
    ) -> Self {
        let SimulationInput { cluster, target, .. } = *input;
        let mut template_failures = Vec::new();
        let method = match &*admitted.spec.node_name {
            "" if target.is_daemon_set() => {
                // With no cluster to look in, this adds the controller's tolerations and no RuntimeClass.
                let source = Some(TemplateSource::BuiltIn(WorkloadKind::DaemonSet));
                let template = as_created(&ClusterView::default(), source, &written.pod()).0.spec;
                let affinity = RequiredNodeAffinity::of(&template);
                template_failures.extend(cluster.nodes().map(|(_, info)| {
                    let taints =
                        template.untolerated(&info.node).map(FilterFailure::UntoleratedTaint);
                    taints
                        .chain(
                            (!affinity.matches(&info.node)).then_some(FilterFailure::NodeAffinity),
                        )
                        .collect()
                }));
                PlacementMethod::DaemonSet(Box::new(template))
            }
            "" => PlacementMethod::Scheduler,
            name => PlacementMethod::NodeName(cluster.id_of(name)),
        };
        let (cycle, wanted) = (SchedulingCycle::new(cluster, admitted), target.wanted.unwrap_or(1));
        Self { cluster, pod: admitted, cycle, method, wanted, template_failures }
    }

    /// The spec whose selectors and tolerations the node is held against.
    pub fn spec_for(&self, id: NodeId) -> &PodSpec<'a> {
        if self.is_passed_over(id) { self.choosing_spec() } else { &self.pod.spec }
    }

    /// The spec that decides which nodes are tried.
    pub fn choosing_spec(&self) -> &PodSpec<'a> {
        if let PlacementMethod::DaemonSet(template) = &self.method {
            template
        } else {
            &self.pod.spec
        }
    }

    /// The volume claims of the next pod.
    pub fn claims(&self) -> &[PodClaim<'a>] {
        self.cycle.claims()
    }

    /// Everything that keeps the next pod off the node.
    pub fn failures(&self, id: NodeId) -> Vec<FilterFailure<'a>> {
        if self.is_passed_over(id) {
            return self.template_failures.get(id).cloned().unwrap_or_default();
        }
        let mut failures = self.cycle.failures(id);
        match self.method {
            PlacementMethod::Scheduler => {}
            // Each of a DaemonSet's pods is pinned to one node, which is then its only domain.
            PlacementMethod::DaemonSet(_) => {
                failures.retain(|failure| !matches!(failure, FilterFailure::MaxSkew { .. }))
            }
            PlacementMethod::NodeName(named) => {
                failures.retain(is_checked_by_the_kubelet);
                failures.splice(..0, (named != Some(id)).then_some(FilterFailure::NotNamed));
            }
        }
        failures
    }

    pub fn filter_nodes(&self) -> FilterResult<'a> {
        let mut filtered = self.cycle.filter_nodes_by(|id| self.failures(id).into_iter().next());
        if !matches!(self.method, PlacementMethod::Scheduler) {
            // The scheduler never filters all nodes for such a pod, so it has no summary to give.
            filtered.summary = None;
        }
        filtered
    }

    pub fn run(&mut self) -> SimulationResult<'a> {
        if let PlacementMethod::DaemonSet(_) = self.method {
            return self.run_daemon_set();
        }
        let mut placed = Vec::new();
        while placed.len() < self.wanted {
            let next = match self.method {
                PlacementMethod::NodeName(named) => named.filter(|id| self.place_on(*id).is_ok()),
                // The report ranks every node for the first replica, so it must get one of the best.
                _ if placed.is_empty() => self.cycle.place_on_best(),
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

    fn run_daemon_set(&mut self) -> SimulationResult<'a> {
        let (mut placed, mut rejected) = (Vec::new(), Vec::new());
        for id in 0..self.cluster.nodes().len() {
            match (!self.is_passed_over(id)).then(|| self.place_on(id)) {
                Some(Ok(())) => placed.push(id),
                Some(Err(failure)) => rejected.push((id, failure)),
                None => {}
            }
        }
        let wanted = placed.len() + rejected.len();
        let stuck = match wanted {
            0 => Some(self.filter_nodes()),
            _ => (!rejected.is_empty()).then(|| FilterResult {
                ranked: Vec::new(),
                rejected,
                summary: None,
            }),
        };
        SimulationResult { wanted, placed, stuck }
    }

    /// Whether a DaemonSet makes no pod for the node.
    fn is_passed_over(&self, id: NodeId) -> bool {
        self.template_failures.get(id).is_some_and(|failures| !failures.is_empty())
    }

    fn place_on(&mut self, id: NodeId) -> Result<(), FilterFailure<'a>> {
        self.failures(id).into_iter().next().map_or(Ok(()), Err)?;
        self.cycle.place(id);
        Ok(())
    }
}

fn is_checked_by_the_kubelet(failure: &FilterFailure<'_>) -> bool {
    match failure {
        FilterFailure::NodeAffinity
        | FilterFailure::HostPortTaken(..)
        | FilterFailure::InsufficientResources(_) => true,
        FilterFailure::UntoleratedTaint(taint) => taint.effect == TaintEffect::NoExecute,
        _ => false,
    }
}
