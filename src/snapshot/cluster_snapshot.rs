//! Everything that a command has read about a cluster, in whatever order it came.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::interned_pod::Interner;
use super::records::ParsedWorkload;
use super::{
    ControllerSettings, InternedPod, Object, ObjectKind, Owner, ParseError, PodRecord, Reference,
    WorkloadRecord, parse,
};
use crate::admission::{NodeIndex, ObjectStore};
use crate::api::{
    CONTROLLER_REVISION_HASH_LABEL, Node, NodeSpec, ObjectName, POD_TEMPLATE_HASH_LABEL,
    PartialObject, ResourceClaimSpec, ResourceClaimTemplateSpec, ResourceList, RuntimeClass,
    RuntimeClassScheduling, Text, WorkloadKind,
};
use crate::policy::Policy;
use crate::scheduler::NodeInfo;

/// The API server puts it on every namespace.
const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// An object that is read twice replaces its earlier self.
#[derive(Debug)]
pub struct ClusterSnapshot {
    /// Its inventory is filled by [`Self::index_nodes`].
    pub store: ObjectStore,
    pub hosts: BTreeMap<String, NodeInfo>,
    /// Those that have not finished.
    pub pods: BTreeMap<Reference, PodRecord>,
    /// Those that may still make a pod.
    pub workloads: BTreeMap<Reference, WorkloadRecord>,
    /// The namespace of an object that names none.
    pub default_namespace: String,
    texts: Interner,
}

/// A pod or a workload that has yet to be applied.
#[derive(Debug)]
pub struct Manifest {
    pub reference: Reference,
    /// `None` for a pod.
    pub kind: Option<WorkloadKind>,
    pub interned: InternedPod,
    pub controller_settings: ControllerSettings,
}

#[derive(Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct NodeStatus<'a> {
    allocatable: Option<ResourceList<'a>>,
    capacity: Option<ResourceList<'a>>,
}

/// The part of a RuntimeClass that only the scheduler reads.
#[derive(Deserialize)]
struct WithOverhead<'a> {
    #[serde(borrow)]
    overhead: Option<Overhead<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Overhead<'a> {
    #[serde(borrow)]
    pod_fixed: Option<ResourceList<'a>>,
}

impl ClusterSnapshot {
    pub fn new(default_namespace: &str) -> Self {
        Self {
            store: ObjectStore::default(),
            hosts: BTreeMap::new(),
            pods: BTreeMap::new(),
            workloads: BTreeMap::new(),
            default_namespace: default_namespace.to_owned(),
            texts: Interner::default(),
        }
    }

    /// Takes an object as part of the cluster.
    pub fn add(&mut self, Object { kind, json }: Object<'_>) -> Result<(), ParseError> {
        match kind {
            ObjectKind::Pod | ObjectKind::Workload(_) => self.add_pod_or_workload(kind, json),
            ObjectKind::Node => self.add_node(json),
            ObjectKind::Namespace => self.add_namespace(json),
            ObjectKind::RuntimeClass => self.add_runtime_class(json),
            ObjectKind::Claim => {
                let (name, claim) = self.namespaced::<ResourceClaimSpec>(json)?;
                self.store.claims.insert(name, claim.device_classes());
                Ok(())
            }
            ObjectKind::ClaimTemplate => {
                let (name, template) = self.namespaced::<ResourceClaimTemplateSpec>(json)?;
                self.store.claim_templates.insert(name, template.spec.device_classes());
                Ok(())
            }
        }
    }

    /// Returns a pod or a workload without taking it as part of the cluster. Adds anything else.
    pub fn propose(&mut self, object: Object<'_>) -> Result<Option<Manifest>, ParseError> {
        if object.kind == ObjectKind::Namespace {
            // Applying it keeps the labels that others have set.
            let (key, _) = cluster_scoped::<IgnoredAny, IgnoredAny>(object.json)?;
            let earlier = self.store.namespaces.remove(&key).unwrap_or_default();
            self.add(object)?;
            let labels = self.store.namespaces.entry(key).or_default();
            *labels = earlier.into_iter().chain(std::mem::take(labels)).collect();
            return Ok(None);
        }
        if ObjectKind::FACTS.contains(&object.kind) {
            return self.add(object).map(|()| None);
        }
        let parsed = ParsedWorkload::read(object.kind, object.json)?;
        Ok(Some(Manifest {
            reference: parsed.reference(&self.default_namespace, &mut self.texts),
            kind: object.kind.workload(),
            controller_settings: parsed.controller_settings.clone(),
            interned: parsed.into_interned(&mut self.texts)?,
        }))
    }

    /// Makes the nodes, if there are any, facts for verdicts under this policy.
    pub fn index_nodes(&mut self, policy: &Arc<Policy>) {
        let mut node_index = NodeIndex::new(policy.clone());
        self.hosts.values().for_each(|host| node_index.insert(host.node.clone()));
        self.store.node_index = (!self.hosts.is_empty()).then_some(node_index);
    }

    /// Every namespace that is known or has something in it. A name may repeat.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let used = self.pods.keys().chain(self.workloads.keys()).map(|own| &*own.namespace);
        self.store.namespaces.keys().map(|own| &*own.name).chain(used.dedup())
    }

    /// Whether the pod is known to come from an earlier template than its workload now has.
    pub fn is_outdated(&self, pod: &PodRecord) -> bool {
        let Some(maker) = pod.owner.controller().and_then(|name| self.workloads.get(name)) else {
            return false;
        };
        let Some(revision) = &maker.controller_settings.revision else { return false };
        match self.parent_of(maker).and_then(|name| self.workloads.get(name)) {
            Some(parent) => parent
                .controller_settings
                .revision
                .as_ref()
                .is_some_and(|latest| latest != revision),
            None => pod.interned.labels().is_ok_and(|labels| {
                labels.get(CONTROLLER_REVISION_HASH_LABEL).is_some_and(|own| **own != **revision)
            }),
        }
    }

    /// The workload that a person would name: the Deployment, not its ReplicaSet.
    pub fn top_of(&self, controller: &Reference, pod: &InternedPod) -> Reference {
        match self.workloads.get(controller) {
            Some(workload) => self.parent_of(workload).unwrap_or(controller).clone(),
            None => deployment_of(controller, pod).unwrap_or_else(|| controller.clone()),
        }
    }

    /// The workload that this one only serves.
    pub fn parent_of<'w>(&self, workload: &'w WorkloadRecord) -> Option<&'w Reference> {
        workload.owner.as_ref().filter(|owner| self.workloads.contains_key(owner))
    }

    /// Each pod with the workload that it belongs to, or itself if there is none.
    pub fn pods_by_top(&self) -> impl Iterator<Item = (Reference, &Reference, &PodRecord)> {
        let mut tops = HashMap::new();
        self.pods.iter().map(move |(name, pod)| {
            let Owner::Controller(controller) = &pod.owner else {
                return (name.clone(), name, pod);
            };
            let top =
                tops.entry(controller).or_insert_with(|| self.top_of(controller, &pod.interned));
            (top.clone(), name, pod)
        })
    }

    fn add_pod_or_workload(&mut self, kind: ObjectKind, json: &str) -> Result<(), ParseError> {
        let parsed = ParsedWorkload::read(kind, json)?;
        if parsed.is_finished {
            return Ok(());
        }
        let name = parsed.reference(&self.default_namespace, &mut self.texts);
        let Some(kind) = kind.workload() else {
            let pod = parsed.into_pod(&name, &mut self.texts)?;
            self.pods.insert(name, pod);
            return Ok(());
        };
        // A Deployment keeps ten old ReplicaSets.
        if !(kind == WorkloadKind::ReplicaSet && parsed.controller_settings.replicas == 0) {
            let workload = parsed.into_workload(kind, &name, &mut self.texts)?;
            self.workloads.insert(name, workload);
        }
        Ok(())
    }

    fn add_node(&mut self, json: &str) -> Result<(), ParseError> {
        let (key, mut object) = cluster_scoped::<NodeSpec, NodeStatus<'_>>(json)?;
        let NodeStatus { allocatable, capacity } = std::mem::take(&mut object.status);
        let info = NodeInfo {
            is_cordoned: object.spec.unschedulable,
            // The API server copies a node's capacity where it has no `allocatable`.
            allocatable: to_owned(allocatable.or(capacity)),
            node: Arc::new(Node::from(object)),
        };
        self.hosts.insert(key.name, info);
        Ok(())
    }

    fn add_namespace(&mut self, json: &str) -> Result<(), ParseError> {
        let (key, object) = cluster_scoped::<IgnoredAny, IgnoredAny>(json)?;
        let mut labels = object.metadata.labels;
        labels.insert(NAMESPACE_NAME_LABEL.into(), Text::from(key.name.clone()));
        self.store.namespaces.insert(key, labels);
        Ok(())
    }

    fn add_runtime_class(&mut self, json: &str) -> Result<(), ParseError> {
        let (key, object) = cluster_scoped::<RuntimeClassScheduling, IgnoredAny>(json)?;
        let WithOverhead { overhead } = parse("", json)?;
        let overhead = to_owned(overhead.and_then(|overhead| overhead.pod_fixed));
        self.store.runtime_classes.insert(key, RuntimeClass { overhead, ..object.spec.into() });
        Ok(())
    }

    /// The object's name, in the default namespace if it names none, and its spec.
    fn namespaced<Spec: DeserializeOwned + Default>(
        &self,
        json: &str,
    ) -> Result<(ObjectName, Spec), ParseError> {
        let object: PartialObject<Spec> = parse("", json)?;
        let mut name = object.metadata.name();
        name.namespace.get_or_insert_with(|| self.default_namespace.clone());
        Ok((name, object.spec))
    }
}

/// Reads an object of a kind that is in no namespace, whatever namespace its manifest gives.
fn cluster_scoped<'a, Spec: Deserialize<'a> + Default, Status: Deserialize<'a> + Default>(
    json: &'a str,
) -> Result<(ObjectName, PartialObject<Spec, Status>), ParseError> {
    let object: PartialObject<Spec, Status> = parse("", json)?;
    match &object.metadata.identity.name {
        Some(name) => Ok((ObjectName::global(name), object)),
        None => Err(ParseError("metadata: missing field `name`".into())),
    }
}

fn to_owned(resources: Option<ResourceList<'_>>) -> ResourceList<'static> {
    resources.into_iter().flatten().map(|(name, quantity)| (name.into_owned(), quantity)).collect()
}

/// A Deployment names its ReplicaSets after itself and a hash, which their pods carry as a label.
fn deployment_of(controller: &Reference, pod: &InternedPod) -> Option<Reference> {
    let (name, hash) = controller.name.rsplit_once('-')?;
    let is_hashed = *controller.kind == *WorkloadKind::ReplicaSet.name()
        && **pod.labels().ok()?.get(POD_TEMPLATE_HASH_LABEL)? == *hash;
    let kind = Rc::from(WorkloadKind::Deployment.name());
    is_hashed.then(|| Reference {
        namespace: controller.namespace.clone(),
        kind,
        name: name.into(),
    })
}
