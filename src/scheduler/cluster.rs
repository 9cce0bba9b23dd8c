//! Nodes and the pods on them, indexed so that placing a pod reads only the pods that matter.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use super::topology::Topology;
use crate::api::{
    HostPort, Labels, Pod, PodAffinityTerm, PodSpec, ResourceList, SchedulingSpec, Text,
};
use crate::scheduler::NodeInfo;

/// A node's position in its [`Cluster`].
pub type NodeId = usize;

/// What other pods see of a pod. Replicas share one.
#[derive(Clone, Debug)]
pub struct PodInfo<'a> {
    pub namespace: &'a str,
    pub labels: Labels<'a>,
    pub scheduling: Rc<SchedulingSpec<'a>>,
}

/// A pod that is looking for a node.
#[derive(Clone, Debug)]
pub struct PendingPod<'a> {
    pub info: PodInfo<'a>,
    pub spec: PodSpec<'a>,
}

impl<'a> PendingPod<'a> {
    /// The view that admission takes.
    pub fn pod(&self) -> Pod<'a> {
        Pod::new(self.info.labels.clone(), self.spec.clone())
    }
}

/// A pod that has a node.
#[derive(Clone, Copy, Debug)]
pub struct AssignedPod<'a> {
    /// `None` for one that is only predicted.
    pub name: Option<&'a str>,
    pub host: NodeId,
    pub is_terminating: bool,
}

/// A resident, as it is named in a reason.
#[derive(Clone, Copy, Debug)]
pub struct PodRef<'a> {
    pub namespace: &'a str,
    pub name: Option<&'a str>,
}

impl fmt::Display for PodRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            Some(name) => write!(f, "pod {}/{}", Text::from(self.namespace), Text::from(name)),
            None => f.write_str("a replica placed before it"),
        }
    }
}

pub(super) struct ReplicaGroup<'a> {
    pub info: PodInfo<'a>,
    pub assigned_pods: Vec<AssignedPod<'a>>,
}

/// What is taken on one node.
#[derive(Clone, Default)]
pub(super) struct NodeUsage<'a> {
    pub pods: u32,
    pub requested: ResourceList<'a>,
    pub ports: Vec<(HostPort<'a>, PodRef<'a>)>,
}

pub struct Cluster<'a> {
    pub(super) hosts: Vec<(&'a NodeInfo, NodeUsage<'a>)>,
    ids: HashMap<&'a str, NodeId>,
    namespace_labels: HashMap<&'a str, &'a Labels<'a>>,
    groups: HashMap<&'a str, Vec<Rc<ReplicaGroup<'a>>>>,
    /// Cohorts with pod affinity of either sign that looks only in their own namespace.
    local_watchers: HashMap<&'a str, Vec<Rc<ReplicaGroup<'a>>>>,
    /// Those with a term that looks further.
    far_watchers: Vec<Rc<ReplicaGroup<'a>>>,
    topologies: RefCell<HashMap<String, Rc<Topology>>>,
    lowest_priority: i32,
}

impl<'a> Cluster<'a> {
    /// A cluster with no pods.
    pub fn new(
        hosts: impl Iterator<Item = &'a NodeInfo>,
        namespace_labels: HashMap<&'a str, &'a Labels<'a>>,
    ) -> Self {
        let hosts: Vec<_> = hosts.map(|host| (host, NodeUsage::default())).collect();
        Self {
            ids: hosts.iter().enumerate().map(|(id, (host, _))| (&*host.node.name, id)).collect(),
            hosts,
            namespace_labels,
            groups: HashMap::new(),
            local_watchers: HashMap::new(),
            far_watchers: Vec::new(),
            topologies: RefCell::default(),
            lowest_priority: i32::MAX,
        }
    }

    /// Puts pods that are alike on their nodes.
    pub fn add_pods(&mut self, info: PodInfo<'a>, assigned_pods: Vec<AssignedPod<'a>>) {
        let PodInfo { namespace, scheduling, .. } = &info;
        for AssignedPod { name, host, .. } in &assigned_pods {
            let Some((_, usage)) = self.hosts.get_mut(*host) else { continue };
            usage.pods += 1;
            for (resource, amount) in &scheduling.requests {
                *usage.requested.entry(resource.clone()).or_default() += *amount;
            }
            let pod_ref = PodRef { namespace, name: *name };
            usage.ports.extend(scheduling.host_ports.iter().map(|port| (port.clone(), pod_ref)));
            self.lowest_priority = self.lowest_priority.min(scheduling.priority.unwrap_or(0));
        }
        let terms = || scheduling.affinity.all().chain(scheduling.anti_affinity.all());
        let watchers = terms().next().map(|_| match terms().all(PodAffinityTerm::is_local) {
            true => self.local_watchers.entry(namespace).or_default(),
            false => &mut self.far_watchers,
        });
        let group = Rc::new(ReplicaGroup { info, assigned_pods });
        watchers.into_iter().for_each(|watchers| watchers.push(group.clone()));
        self.groups.entry(group.info.namespace).or_default().push(group);
    }

    pub fn id_of(&self, node: &str) -> Option<NodeId> {
        self.ids.get(node).copied()
    }

    pub fn host(&self, id: NodeId) -> Option<&'a NodeInfo> {
        self.hosts.get(id).map(|(host, _)| *host)
    }

    pub fn hosts(&self) -> impl ExactSizeIterator<Item = (NodeId, &'a NodeInfo)> {
        self.hosts.iter().map(|(host, _)| *host).enumerate()
    }

    /// Whether some pod here has a lower priority.
    pub fn has_pods_below(&self, priority: i32) -> bool {
        self.lowest_priority < priority
    }

    /// Whether the labels of any namespace are known.
    pub fn knows_namespaces(&self) -> bool {
        !self.namespace_labels.is_empty()
    }

    pub(super) fn groups_in(&self, namespace: &str) -> impl Iterator<Item = &ReplicaGroup<'a>> {
        self.groups.get(namespace).into_iter().flatten().map(Rc::as_ref)
    }

    /// The cohorts that a term of a pod in this namespace selects.
    pub(super) fn selected_by<'s>(
        &'s self,
        term: &'s PodAffinityTerm<'_>,
        owner: &'s str,
    ) -> impl Iterator<Item = &'s ReplicaGroup<'a>> {
        let beyond = self.groups.keys().filter(move |name| self.looks_in(term, owner, name));
        let namespaces = if term.is_local() {
            vec![owner]
        } else {
            itertools::sorted(beyond.copied()).collect()
        };
        let groups = namespaces.into_iter().flat_map(|namespace| self.groups_in(namespace));
        groups.filter(|group| {
            term.label_selector.as_ref().is_some_and(|own| own.matches(&group.info.labels))
        })
    }

    /// The cohorts whose terms may select a pod in this namespace.
    pub(super) fn watching(&self, namespace: &str) -> impl Iterator<Item = &ReplicaGroup<'a>> {
        self.local_watchers
            .get(namespace)
            .into_iter()
            .flatten()
            .chain(&self.far_watchers)
            .map(Rc::as_ref)
    }

    /// Whether a term of a pod in the namespace `owner` selects this pod.
    pub(super) fn selects(
        &self,
        term: &PodAffinityTerm<'_>,
        owner: &str,
        pod: &PodInfo<'_>,
    ) -> bool {
        term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
            && self.looks_in(term, owner, pod.namespace)
    }

    pub(super) fn topology(&self, key: &str) -> Rc<Topology> {
        let mut known = self.topologies.borrow_mut();
        if let Some(topology) = known.get(key) {
            return topology.clone();
        }
        let topology = Rc::new(Topology::new(key, self.hosts().map(|(_, host)| &*host.node)));
        known.insert(key.to_owned(), topology.clone());
        topology
    }

    fn looks_in(&self, term: &PodAffinityTerm<'_>, owner: &str, namespace: &str) -> bool {
        if term.is_local() {
            return namespace == owner;
        }
        let labels = self.namespace_labels.get(namespace);
        term.namespaces.iter().any(|listed| **listed == *namespace)
            || (term.namespace_selector.as_ref())
                .is_some_and(|selector| selector.matches(labels.unwrap_or(&&Labels::new())))
    }
}
