//! Each workload as a draft sees it: what its next pods will be like, and which nodes it uses.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::draft::DraftProtection;
use super::nodes::{DraftNodes, NodeSet};
use super::roles::{self, Role};
use crate::api::{Pod, Taint, TaintPattern, TemplateSource, Toleration};
use crate::policy::is_control_plane_key;
use crate::reports::accelerators::{family_of, is_accelerator};
use crate::reports::workload_pods::{SamplePod, WorkloadPods};
use crate::snapshot::{ClusterSnapshot, Reference};

/// This many bare pods that are placed alike, in one namespace, are taken to have a spawner.
const MIN_SPAWNED_ALIKE: usize = 2;

pub struct Workload<'c> {
    /// The outermost one.
    pub name: &'c Reference,
    pub role: Role,
    pub samples: Vec<Sample<'c>>,
}

/// A template, or a pod, which also shows what other webhooks and admission plugins add.
pub struct Sample<'c> {
    pub origin: SamplePod<'c>,
    pub pod: Pod<'c>,
    /// Where its pods run, or ran. Nodes that are gone are not among them.
    pub nodes: NodeSet,
}

pub fn of<'c>(
    snapshot: &'c ClusterSnapshot,
    by_workload: &'c BTreeMap<Reference, WorkloadPods<'c>>,
    nodes: &DraftNodes<'_>,
) -> Vec<Workload<'c>> {
    let mut workloads =
        by_workload.iter().map(|(name, pods)| workload(snapshot, name, pods, nodes)).collect_vec();
    let mut alike = HashMap::<_, Vec<_>>::new();
    for workload in workloads.iter_mut().filter(|workload| workload.role == Role::OneOff) {
        let Some(Sample { pod: Pod { spec, .. }, .. }) = workload.samples.first() else { continue };
        let key = (
            &workload.name.namespace,
            spec.service_account().to_owned(),
            spec.tolerations.iter().join(";"),
            spec.node_selector.clone(),
        );
        alike.entry(key).or_default().push(&mut workload.role);
    }
    alike
        .into_values()
        .filter(|roles| roles.len() >= MIN_SPAWNED_ALIKE)
        .flatten()
        .for_each(|role| *role = Role::Ordinary);
    workloads
}

fn workload<'c>(
    snapshot: &'c ClusterSnapshot,
    name: &'c Reference,
    pods: &WorkloadPods<'c>,
    nodes: &DraftNodes<'_>,
) -> Workload<'c> {
    let mut origins = pods.representatives();
    let is_daemon_set =
        origins.iter().any(|origin| origin.source.is_some_and(TemplateSource::is_daemon_set))
            || pods.pods.iter().any(|pod| pod.record.owner.is_daemon_set());
    if pods.workload.is_some() && !is_daemon_set {
        let is_current = |origin: &SamplePod<'_>| {
            origin.replicas.iter().any(|pod| !snapshot.is_outdated(pod.record))
        };
        origins.extend(pods.distinct_pods().filter(is_current));
    }
    let sample = |origin: SamplePod<'c>| {
        let names = origin.replicas.iter().filter_map(|pod| pod.record.node.as_deref());
        Some(Sample {
            nodes: names.filter_map(|name| nodes.position_of(name)).collect(),
            pod: origin.pod.pod().ok()?,
            origin,
        })
    };
    let samples = origins.into_iter().filter_map(sample).collect_vec();
    let scheduling = samples.first().and_then(|sample| sample.origin.pod.scheduling().ok());
    let priority_class =
        scheduling.map(|scheduling| scheduling.priority_class_name).unwrap_or_default();
    let role = if is_daemon_set {
        Role::DaemonSet
    } else if pods.is_bare() && !samples.iter().any(|sample| roles::is_spawned(sample.pod.labels()))
    {
        Role::OneOff
    } else if samples.first().is_some_and(|first| {
        roles::is_add_on(&name.namespace, &priority_class, first.pod.spec.service_account())
    }) {
        Role::AddOn
    } else {
        Role::Ordinary
    };
    Workload { name: snapshot.top_owner_of(name), role, samples }
}

/// The namespaces and service accounts of the ordinary workloads that tolerate the control plane.
pub fn careless_accounts(workloads: &[Workload<'_>]) -> BTreeSet<(String, String)> {
    let is_careless = |sample: &&Sample<'_>| {
        sample.tolerates_any_key()
            || sample
                .pod
                .spec
                .tolerations
                .iter()
                .any(|toleration| is_control_plane_key(&toleration.key))
    };
    let ordinary = workloads.iter().filter(|workload| workload.role == Role::Ordinary);
    let accounts = ordinary.flat_map(|workload| {
        workload.samples.iter().filter(is_careless).map(|sample| {
            (workload.name.namespace.to_string(), sample.pod.spec.service_account().to_owned())
        })
    });
    accounts.collect()
}

impl Workload<'_> {
    /// Whether it tolerates the taint by its key, and runs on one of these nodes.
    pub fn has_chosen(&self, taint: &Taint, nodes: &NodeSet) -> bool {
        self.samples
            .iter()
            .any(|sample| sample.naming(taint).is_some() && !sample.nodes.is_disjoint(nodes))
    }
}

impl<'c> Sample<'c> {
    /// The toleration that matches the taint by its key.
    pub fn naming(&self, taint: &Taint) -> Option<&Toleration<'c>> {
        self.pod.spec.tolerations.iter().find(|toleration| is_for(toleration, taint))
    }

    pub fn names_a_taint_of(&self, target: &DraftProtection) -> bool {
        target.taints.iter().any(|taint| self.naming(taint).is_some())
    }

    /// Whether it has a toleration with no key.
    pub fn tolerates_any_key(&self) -> bool {
        self.pod.spec.tolerations.iter().any(|toleration| toleration.key.is_empty())
    }

    pub fn runs_on(&self, target: &DraftProtection) -> bool {
        !self.nodes.is_disjoint(&target.members)
    }

    /// Whether its selectors leave open one of the target's nodes.
    pub fn may_use(&self, target: &DraftProtection, nodes: &DraftNodes<'_>) -> bool {
        nodes.selected_by(&self.pod.spec).any(|position| target.members.contains(&position))
    }

    /// Whether its selectors leave open no other nodes than the target's.
    pub fn is_kept_to(&self, target: &DraftProtection, nodes: &DraftNodes<'_>) -> bool {
        let mut selected = nodes.selected_by(&self.pod.spec).peekable();
        selected.peek().is_some() && selected.all(|position| target.members.contains(&position))
    }

    pub fn prefers(&self, target: &DraftProtection, nodes: &DraftNodes<'_>) -> bool {
        let mut terms = self.pod.spec.preferred_terms().iter();
        terms.any(|term| {
            nodes.among(&target.members).any(|member| term.preference.matches(&member.node))
        })
    }

    /// The families of the accelerators that it asks for.
    pub fn accelerators(&self) -> impl Iterator<Item = &str> {
        self.pod
            .spec
            .requested_resources()
            .filter(|resource| is_accelerator(resource))
            .map(family_of)
    }
}

/// Whether the toleration matches the taint by its key. As in a policy, a taint with no value stands for any.
pub fn is_for(toleration: &Toleration<'_>, taint: &Taint) -> bool {
    let pattern = TaintPattern {
        value: Some(&*taint.value).filter(|value| !value.is_empty()),
        ..taint.exactly()
    };
    !toleration.key.is_empty() && toleration.tolerates(pattern)
}
