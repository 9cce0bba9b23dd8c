//! Nodes and the pods on them, indexed so that placing a pod reads only the pods that matter.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::rc::Rc;

use itertools::Itertools;

use super::failure::PODS_RESOURCE;
use super::node_answers::{AnswerCache, NodeSet};
use super::topology::Topology;
use super::{NodeInfo, PodVolumes};
use crate::api::{
    DEVICE_CLASS_RESOURCE, HostPort, Labels, PersistentVolume, Pod, PodAffinityTerm, PodSpec,
    Quantity, ResourceList, SchedulingSpec, Storage, Text,
};

/// A node's position in its [`Cluster`].
pub type NodeId = usize;

/// What the filters read of any pod, pending or assigned. Replicas share one.
#[derive(Clone, Debug)]
pub struct PodInfo<'a> {
    pub namespace: &'a str,
    pub labels: Labels<'a>,
    pub scheduling: Rc<SchedulingSpec<'a>>,
}

/// A pod to be scheduled.
#[derive(Clone, Debug)]
pub struct PendingPod<'a> {
    pub info: PodInfo<'a>,
    pub spec: PodSpec<'a>,
    pub volumes: PodVolumes<'a>,
}

impl<'a> PendingPod<'a> {
    /// The same pod, as admission reads it.
    pub fn pod(&self) -> Pod<'a> {
        Pod::new(self.info.labels.clone(), self.spec.clone())
    }
}

/// A pod that has a node.
#[derive(Clone, Copy, Debug)]
pub struct AssignedPod<'a> {
    /// `None` for a simulated replica.
    pub name: Option<&'a str>,
    pub node_id: NodeId,
    pub is_terminating: bool,
}

/// Names an assigned pod in a message.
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

/// Assigned pods with the same namespace, labels and spec. A selector is matched once for them all.
pub(super) struct ReplicaGroup<'a> {
    namespace: &'a str,
    /// Not a map, the smallest of which takes half a kilobyte. Few groups are ever held against a selector.
    labels: Box<[(Text<'a>, Text<'a>)]>,
    pub scheduling: Rc<SchedulingSpec<'a>>,
    pub assigned_pods: Vec<AssignedPod<'a>>,
}

impl<'a> ReplicaGroup<'a> {
    pub fn labels(&self) -> Labels<'a> {
        self.labels.iter().cloned().collect()
    }

    pub fn info(&self) -> PodInfo<'a> {
        PodInfo {
            namespace: self.namespace,
            labels: self.labels(),
            scheduling: self.scheduling.clone(),
        }
    }
}

/// What the pods on one node use.
#[derive(Clone, Default)]
pub(super) struct NodeUsage<'a> {
    pub pods: u32,
    requested: ResourceList<'a>,
    pub host_ports: Vec<(HostPort<'a>, PodRef<'a>)>,
}

impl NodeUsage<'_> {
    /// What is left of the node's `allocatable`.
    fn free(&self, info: &NodeInfo, resource: &str) -> Quantity {
        let used = match resource {
            PODS_RESOURCE => Quantity::ONE.times(self.pods),
            _ => self.requested.get(resource).copied().unwrap_or_default(),
        };
        info.allocatable.get(resource).copied().unwrap_or_default().as_counted(resource) - used
    }
}

/// The scheduler's view of a cluster. It only gains pods, so a node that lacks room always will.
pub struct Cluster<'a> {
    /// By [`NodeId`].
    nodes: Vec<(&'a NodeInfo, NodeUsage<'a>)>,
    node_ids: HashMap<&'a str, NodeId>,
    namespace_labels: HashMap<&'a str, &'a Labels<'a>>,
    /// By namespace.
    groups: HashMap<&'a str, Vec<Rc<ReplicaGroup<'a>>>>,
    /// By namespace, the groups whose pod affinity and anti-affinity select only in that namespace.
    with_same_namespace_terms: HashMap<&'a str, Vec<Rc<ReplicaGroup<'a>>>>,
    /// The groups with a term that has `namespaces` or a `namespaceSelector`.
    with_cross_namespace_terms: Vec<Rc<ReplicaGroup<'a>>>,
    /// By topology key.
    topologies: RefCell<HashMap<String, Rc<Topology>>>,
    /// For each resource that a node lists, what is free by [`NodeId`]. Computed on first use.
    free: HashMap<&'a str, OnceCell<Vec<Quantity>>>,
    pub(super) answers: AnswerCache,
    /// This and the next spare a search from reading each node, which in a large cluster misses the CPU's cache.
    pub(super) cordoned: NodeSet,
    /// The nodes with a `PreferNoSchedule` taint.
    pub(super) with_soft_taints: NodeSet,
    /// Where the last search stopped. One that began at the first node each time would pass ever more full ones.
    pub(super) next_search_start: Cell<NodeId>,
    lowest_priority: i32,
    pub(super) storage: &'a Storage,
    /// By namespace and name, the volume claims that assigned pods name, each with one such pod.
    pub claims_in_use: HashMap<(&'a str, &'a str), PodRef<'a>>,
    /// The volumes that wait for a claim, by the hostname that each is limited to.
    pub(super) available_volumes: HashMap<Option<&'a str>, Vec<&'a PersistentVolume>>,
    /// The `extendedResourceName` of each DeviceClass that has one.
    device_class_resources: HashSet<&'a str>,
}

impl<'a> Cluster<'a> {
    /// A cluster with no pods.
    pub fn new(
        nodes: impl Iterator<Item = &'a NodeInfo>,
        namespace_labels: HashMap<&'a str, &'a Labels<'a>>,
        storage: &'a Storage,
        device_class_resources: HashSet<&'a str>,
    ) -> Self {
        let volumes =
            storage.volumes.iter().flat_map(BTreeMap::values).filter(|volume| volume.is_available);
        let by_hostname = volumes.flat_map(|volume| match volume.hostnames() {
            Some(names) => names.into_iter().map(|name| (Some(name), volume)).collect(),
            None => vec![(None, volume)],
        });
        let nodes: Vec<_> = nodes.map(|info| (info, NodeUsage::default())).collect();
        let resources = nodes.iter().flat_map(|(info, _)| info.allocatable.keys()).unique();
        let those = |is_so: fn(&NodeInfo) -> bool| {
            nodes.iter().positions(|(info, _)| is_so(info)).collect()
        };
        Self {
            node_ids: nodes
                .iter()
                .enumerate()
                .map(|(id, (info, _))| (&*info.node.name, id))
                .collect(),
            free: resources.map(|resource| (&**resource, OnceCell::new())).collect(),
            answers: AnswerCache::default(),
            cordoned: those(|info| info.is_cordoned),
            with_soft_taints: those(|info| {
                info.node.taints.iter().any(|taint| !taint.effect.blocks())
            }),
            nodes,
            namespace_labels,
            groups: HashMap::new(),
            with_same_namespace_terms: HashMap::new(),
            with_cross_namespace_terms: Vec::new(),
            topologies: RefCell::default(),
            next_search_start: Cell::default(),
            lowest_priority: i32::MAX,
            storage,
            claims_in_use: HashMap::new(),
            available_volumes: by_hostname.into_group_map(),
            device_class_resources,
        }
    }

    /// Puts replicas of one pod on their nodes.
    pub fn add_pods(&mut self, info: PodInfo<'a>, assigned_pods: Vec<AssignedPod<'a>>) {
        let PodInfo { namespace, labels, scheduling } = info;
        for AssignedPod { name, node_id, .. } in &assigned_pods {
            let Some((info, usage)) = self.nodes.get_mut(*node_id) else { continue };
            usage.pods += 1;
            for (resource, quantity) in &scheduling.requests {
                *usage.requested.entry(resource.clone()).or_default() += *quantity;
            }
            for resource in scheduling.requests.keys().map(|name| &**name).chain([PODS_RESOURCE]) {
                let by_node = self.free.get_mut(resource).and_then(OnceCell::get_mut);
                if let Some(free) = by_node.and_then(|by_node| by_node.get_mut(*node_id)) {
                    *free = usage.free(info, resource);
                }
            }
            let pod_ref = PodRef { namespace, name: *name };
            usage
                .host_ports
                .extend(scheduling.host_ports.iter().map(|port| (port.clone(), pod_ref)));
            self.lowest_priority = self.lowest_priority.min(scheduling.priority.unwrap_or(0));
        }
        let group = Rc::new(ReplicaGroup {
            namespace,
            labels: labels.into_iter().collect(),
            scheduling,
            assigned_pods,
        });
        let terms = || group.scheduling.inter_pod_terms();
        if !terms().all(PodAffinityTerm::is_same_namespace) {
            self.with_cross_namespace_terms.push(group.clone());
        } else if terms().next().is_some() {
            self.with_same_namespace_terms.entry(group.namespace).or_default().push(group.clone());
        }
        self.groups.entry(group.namespace).or_default().push(group);
    }

    pub fn id_of(&self, node: &str) -> Option<NodeId> {
        self.node_ids.get(node).copied()
    }

    pub fn node_info(&self, id: NodeId) -> Option<&'a NodeInfo> {
        self.nodes.get(id).map(|(info, _)| *info)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (NodeId, &'a NodeInfo)> {
        self.nodes.iter().map(|(info, _)| *info).enumerate()
    }

    /// Whether some pod here has a lower priority.
    pub fn has_pods_below(&self, priority: i32) -> bool {
        self.lowest_priority < priority
    }

    /// Whether dynamic resource allocation supplies the resource on nodes that do not list it.
    pub fn is_met_by_dra(&self, resource: &str) -> bool {
        resource.starts_with(DEVICE_CLASS_RESOURCE)
            || self.device_class_resources.contains(resource)
    }

    /// Whether the labels of any namespace are known.
    pub fn knows_namespaces(&self) -> bool {
        !self.namespace_labels.is_empty()
    }

    pub(super) fn node_with_usage(&self, id: NodeId) -> Option<(&'a NodeInfo, &NodeUsage<'a>)> {
        self.nodes.get(id).map(|(info, usage)| (*info, usage))
    }

    /// What is free of a resource, by [`NodeId`]. Empty if no node lists it.
    pub(super) fn free(&self, resource: &str) -> &[Quantity] {
        let by_node =
            || self.nodes.iter().map(|(info, usage)| usage.free(info, resource)).collect();
        self.free.get(resource).map_or(&[], |known| known.get_or_init(by_node))
    }

    pub(super) fn groups_in(&self, namespace: &str) -> impl Iterator<Item = &ReplicaGroup<'a>> {
        self.groups.get(namespace).into_iter().flatten().map(Rc::as_ref)
    }

    /// The groups that a term selects. `term_namespace` is that of the pod that has the term.
    pub(super) fn groups_selected_by<'s>(
        &'s self,
        term: &'s PodAffinityTerm<'_>,
        term_namespace: &'s str,
    ) -> impl Iterator<Item = &'s ReplicaGroup<'a>> {
        let namespaces = if term.is_same_namespace() {
            vec![term_namespace]
        } else {
            let all = self.groups.keys().copied();
            all.filter(|name| self.selects_namespace(term, term_namespace, name)).sorted().collect()
        };
        let groups = namespaces.into_iter().flat_map(|namespace| self.groups_in(namespace));
        groups.filter(|group| term.selects_labels(&group.labels()))
    }

    /// The groups with an affinity or anti-affinity term that selects this pod.
    pub(super) fn groups_selecting<'s>(
        &'s self,
        pod: &'s PodInfo<'_>,
    ) -> impl Iterator<Item = &'s ReplicaGroup<'a>> {
        let same_namespace =
            self.with_same_namespace_terms.get(pod.namespace).into_iter().flatten();
        same_namespace.chain(&self.with_cross_namespace_terms).map(Rc::as_ref).filter(|group| {
            let ReplicaGroup { namespace, scheduling, .. } = group;
            scheduling.inter_pod_terms().any(|term| self.selects(term, namespace, pod))
        })
    }

    /// Whether a term selects this pod. `term_namespace` is that of the pod that has the term.
    pub(super) fn selects(
        &self,
        term: &PodAffinityTerm<'_>,
        term_namespace: &str,
        pod: &PodInfo<'_>,
    ) -> bool {
        term.selects_labels(&pod.labels)
            && self.selects_namespace(term, term_namespace, pod.namespace)
    }

    /// The domains of a topology key, computed on first use.
    pub(super) fn topology(&self, key: &str) -> Rc<Topology> {
        let mut topologies = self.topologies.borrow_mut();
        if let Some(topology) = topologies.get(key) {
            return topology.clone();
        }
        let topology = Rc::new(Topology::new(key, self.nodes().map(|(_, info)| &*info.node)));
        topologies.insert(key.to_owned(), topology.clone());
        topology
    }

    fn selects_namespace(
        &self,
        term: &PodAffinityTerm<'_>,
        term_namespace: &str,
        namespace: &str,
    ) -> bool {
        if term.is_same_namespace() {
            return namespace == term_namespace;
        }
        let labels = self.namespace_labels.get(namespace);
        term.namespaces.iter().any(|listed| **listed == *namespace)
            || (term.namespace_selector.as_ref())
                .is_some_and(|selector| selector.matches(labels.unwrap_or(&&Labels::new())))
    }
}
