//! Holds the objects that a command has read.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::interned_pod::Interner;
use super::parsed_workload::ParsedWorkload;
use super::{
    ControllerSettings, CustomRecord, Finished, InternedPod, NamespaceAnnotations, ObjectKind,
    ParseError, PodRecord, RawObject, Reference, Unlisted, WorkloadRecord, parse,
};
use crate::admission::{NodeIndex, ObjectStore};
use crate::api::{
    CustomKinds, DeviceClassSpec, Node, NodePool, NodeSpec, ObjectName, OperatorChanges,
    PartialObject, ResourceClaimSpec, ResourceClaimTemplateSpec, ResourceList, RuntimeClass,
    RuntimeClassScheduling, Storage, TemplateSource, Text, UnknownPart, WorkloadKind,
    owned_resources, peek,
};
use crate::policy::Policy;
use crate::scheduler::NodeInfo;

/// The API server puts it on every namespace.
const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The objects of a cluster, which may be added in any order. A later object replaces an earlier
/// one of the same name.
#[derive(Debug)]
pub struct ClusterSnapshot {
    /// The objects that verdicts read. Its node index is filled by [`Self::index_nodes`].
    pub store: ObjectStore,
    /// The nodes, by name.
    pub hosts: BTreeMap<String, NodeInfo>,
    /// The pods that have not finished. They are boxed, since a map that is filled in order is half empty.
    pub pods: BTreeMap<Reference, Box<PodRecord>>,
    /// `None` leaves out what has finished. Set it before any pod is added.
    pub finished: Option<Finished>,
    /// The workloads that may still create a pod.
    pub workloads: BTreeMap<Reference, WorkloadRecord>,
    /// The kinds that count as custom workloads. Set it before any is added.
    pub custom_kinds: CustomKinds,
    pub custom_workloads: BTreeMap<Reference, CustomRecord>,
    pub storage: Storage,
    pub node_pools: BTreeMap<String, NodePool>,
    /// By namespace, for those that have any.
    pub namespace_annotations: BTreeMap<String, NamespaceAnnotations>,
    /// The latest report from any kubelet, which tells about when a snapshot was taken.
    pub last_heartbeat: Option<Timestamp>,
    pub unlisted: Vec<Unlisted>,
    /// The namespace of an object that names none.
    pub default_namespace: String,
    pub(super) interner: Interner,
}

/// A pod or a workload that has yet to be applied, or one template of a custom workload.
#[derive(Debug)]
pub struct Manifest {
    pub reference: Reference,
    /// Only for a built-in workload.
    pub kind: Option<WorkloadKind>,
    /// Only for a custom workload.
    pub custom: Option<CustomTemplate>,
    /// The pod, or the workload's template.
    pub interned: InternedPod,
    pub controller_settings: ControllerSettings,
}

/// What a custom workload's template has beside its pod.
#[derive(Debug)]
pub struct CustomTemplate {
    pub path: Box<str>,
    pub changes: OperatorChanges,
    pub unknown_part: Option<UnknownPart>,
}

impl Manifest {
    /// `None` for a pod.
    pub fn source(&self) -> Option<TemplateSource<'_>> {
        let custom = |template: &CustomTemplate| TemplateSource::Custom {
            spec_path: self.interned.spec_path(),
            changes: template.changes,
        };
        let built_in =
            |kind| TemplateSource::of_built_in(kind, self.controller_settings.awaits_selector);
        self.kind.map(built_in).or(self.custom.as_ref().map(custom))
    }

    /// Which of a custom workload's templates it is.
    pub fn template_path(&self) -> Option<&str> {
        self.custom.as_ref().map(|template| &*template.path)
    }
}

#[derive(Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct NodeStatus<'a> {
    allocatable: Option<ResourceList<'a>>,
    capacity: Option<ResourceList<'a>>,
    conditions: Option<Vec<NodeCondition<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeCondition<'a> {
    #[serde(borrow, default)]
    last_heartbeat_time: Text<'a>,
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
    /// An empty snapshot.
    pub fn new(default_namespace: &str) -> Self {
        Self {
            store: ObjectStore::default(),
            hosts: BTreeMap::new(),
            pods: BTreeMap::new(),
            workloads: BTreeMap::new(),
            custom_kinds: CustomKinds::built_in(),
            custom_workloads: BTreeMap::new(),
            finished: None,
            storage: Storage::default(),
            node_pools: BTreeMap::new(),
            namespace_annotations: BTreeMap::new(),
            last_heartbeat: None,
            unlisted: Vec::new(),
            default_namespace: default_namespace.to_owned(),
            interner: Interner::default(),
        }
    }

    /// Adds an object that exists in the cluster.
    pub fn add(&mut self, RawObject { kind, json }: RawObject<'_>) -> Result<(), ParseError> {
        match kind {
            ObjectKind::Pod | ObjectKind::Workload(_) => self.add_pod_or_workload(kind, json),
            ObjectKind::Node => self.add_node(json),
            ObjectKind::Namespace => self.add_namespace(json),
            ObjectKind::RuntimeClass => self.add_runtime_class(json),
            ObjectKind::DeviceClass => {
                let (name, class) = parse_cluster_scoped::<DeviceClassSpec, IgnoredAny>(json)?;
                self.store.device_classes.insert(name, class.spec.extended_resource_name);
                Ok(())
            }
            ObjectKind::Claim => {
                let (name, claim) = self.parse_namespaced::<ResourceClaimSpec>(json)?;
                self.store.claims.insert(name, claim.device_classes());
                Ok(())
            }
            ObjectKind::ClaimTemplate => {
                let (name, template) = self.parse_namespaced::<ResourceClaimTemplateSpec>(json)?;
                self.store.claim_templates.insert(name, template.spec.device_classes());
                Ok(())
            }
        }
    }

    /// Reads an object that is about to be applied. A pod or a workload is returned to be judged, and
    /// is not added. Any other object is added, since the verdicts may depend on it.
    pub fn propose(&mut self, object: RawObject<'_>) -> Result<Option<Manifest>, ParseError> {
        if object.kind == ObjectKind::Namespace {
            // `kubectl apply` keeps the labels of an existing namespace that the manifest omits.
            let (key, _) = parse_cluster_scoped::<IgnoredAny, IgnoredAny>(object.json)?;
            let existing = self.store.namespaces.remove(&key).unwrap_or_default();
            self.add(object)?;
            let labels = self.store.namespaces.entry(key).or_default();
            *labels = existing.into_iter().chain(std::mem::take(labels)).collect();
            return Ok(None);
        }
        if ObjectKind::FACTS.contains(&object.kind) {
            return self.add(object).map(|()| None);
        }
        let parsed = ParsedWorkload::read(object.kind, object.json)?;
        Ok(Some(Manifest {
            reference: parsed.reference(&self.default_namespace, &mut self.interner),
            kind: object.kind.workload(),
            custom: None,
            controller_settings: parsed.controller_settings.clone(),
            interned: parsed.into_interned(&mut self.interner)?,
        }))
    }

    /// Indexes the nodes by this policy's pools, for verdicts to read. With no nodes there is no
    /// index, and pods are judged by their selectors alone.
    pub fn index_nodes(&mut self, policy: &Arc<Policy>) {
        self.store = self.store_for(policy);
    }

    /// A copy of the store that is indexed in that way.
    pub fn store_for(&self, policy: &Arc<Policy>) -> ObjectStore {
        let mut node_index = NodeIndex::new(policy.clone());
        self.hosts.values().for_each(|info| node_index.insert(info.node.clone()));
        ObjectStore {
            node_index: (!self.hosts.is_empty()).then_some(node_index),
            ..self.store.clone()
        }
    }

    /// Every namespace that is known or has something in it. A name may repeat.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let used = self
            .pods
            .keys()
            .chain(self.workloads.keys())
            .chain(self.custom_workloads.keys())
            .map(|reference| &*reference.namespace);
        self.store.namespaces.keys().map(|key| &*key.name).chain(used.dedup())
    }

    fn add_pod_or_workload(&mut self, kind: ObjectKind, json: &str) -> Result<(), ParseError> {
        let parsed = ParsedWorkload::read(kind, json)?;
        if parsed.is_finished && self.finished.is_none() {
            return Ok(());
        }
        let name = parsed.reference(&self.default_namespace, &mut self.interner);
        let finished = self.finished.as_mut().filter(|_| parsed.is_finished);
        let Some(kind) = kind.workload() else {
            let pod = parsed.into_pod_record(&name, &mut self.interner)?;
            finished
                .map_or(&mut self.pods, |finished| &mut finished.pods)
                .insert(name, Box::new(pod));
            return Ok(());
        };
        if let Some(finished) = finished {
            let owner = parsed.controller(&name, &mut self.interner);
            finished.job_owners.extend(owner.map(|owner| (name, owner)));
            return Ok(());
        }
        // A Deployment keeps ten old ReplicaSets, which are scaled to zero and create no pods.
        if !(kind == WorkloadKind::ReplicaSet && parsed.controller_settings.replicas == 0) {
            let workload = parsed.into_workload_record(kind, &name, &mut self.interner)?;
            self.workloads.insert(name, workload);
        }
        Ok(())
    }

    fn add_node(&mut self, json: &str) -> Result<(), ParseError> {
        let (key, mut object) = parse_cluster_scoped::<NodeSpec, NodeStatus<'_>>(json)?;
        let NodeStatus { allocatable, capacity, conditions } = std::mem::take(&mut object.status);
        let heartbeats = conditions
            .iter()
            .flatten()
            .filter_map(|condition| condition.last_heartbeat_time.parse().ok());
        self.last_heartbeat = heartbeats.chain(self.last_heartbeat).max();
        let created_at = peek::<Text<'_>>(json.as_bytes(), "metadata.creationTimestamp");
        let info = NodeInfo {
            created_at: created_at.ok().and_then(|time| time.parse().ok()),
            is_cordoned: object.spec.unschedulable,
            // The API server copies a node's capacity where it has no `allocatable`.
            allocatable: owned_resources(allocatable.or(capacity)),
            node: Arc::new(Node::from(object)),
        };
        self.hosts.insert(key.name, info);
        Ok(())
    }

    fn add_namespace(&mut self, json: &str) -> Result<(), ParseError> {
        let (key, object) = parse_cluster_scoped::<IgnoredAny, IgnoredAny>(json)?;
        let mut labels = object.metadata.labels;
        labels.insert(NAMESPACE_NAME_LABEL.into(), Text::from(key.name.clone()));
        match NamespaceAnnotations::of(json) {
            Some(annotations) => self.namespace_annotations.insert(key.name.clone(), annotations),
            None => self.namespace_annotations.remove(&key.name),
        };
        self.store.namespaces.insert(key, labels);
        Ok(())
    }

    fn add_runtime_class(&mut self, json: &str) -> Result<(), ParseError> {
        let (key, object) = parse_cluster_scoped::<RuntimeClassScheduling, IgnoredAny>(json)?;
        let WithOverhead { overhead } = parse("", json)?;
        let overhead = owned_resources(overhead.and_then(|overhead| overhead.pod_fixed));
        self.store.runtime_classes.insert(key, RuntimeClass { overhead, ..object.spec.into() });
        Ok(())
    }

    /// The object's name, in the default namespace if it names none, and its spec.
    fn parse_namespaced<Spec: DeserializeOwned + Default>(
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
fn parse_cluster_scoped<'a, Spec: Deserialize<'a> + Default, Status: Deserialize<'a> + Default>(
    json: &'a str,
) -> Result<(ObjectName, PartialObject<Spec, Status>), ParseError> {
    let object: PartialObject<Spec, Status> = parse("", json)?;
    match &object.metadata.identity.name {
        Some(name) => Ok((ObjectName::global(name), object)),
        None => Err(ParseError("metadata: missing field `name`".into())),
    }
}
