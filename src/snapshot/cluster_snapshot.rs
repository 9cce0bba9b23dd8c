//! Everything that a command has read about a cluster, in whatever order it came.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;

use super::interned_pod::Interner;
use super::records::Written;
use super::{
    Habits, Invalid, Object, ObjectKind, Owner, PodRecord, Reference, Sketch, WorkloadRecord, parse,
};
use crate::admission::{Inventory, ObjectName, Snapshot};
use crate::api::WorkloadKind;
use crate::api::labels;
use crate::api::{Amounts, Labels, Node, Taint, Text, nullable};
use crate::cache::kinds::{ClaimSpec, Kind, Scheduling, Slim, TemplateSpec};
use crate::policy::Policy;
use crate::scheduler::Host;

/// The API server puts it on every namespace.
const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// An object that is read twice replaces its earlier self.
#[derive(Debug)]
pub struct Census {
    /// Its inventory is filled by [`Self::sort_nodes`].
    pub snapshot: Snapshot,
    pub hosts: BTreeMap<String, Host>,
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
    pub sketch: Sketch,
    pub habits: Habits,
}

/// The fields of the kinds that are in no namespace.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Global<'a> {
    metadata: Named<'a>,
    #[serde(default, deserialize_with = "nullable")]
    spec: NodeSpec,
    #[serde(default, deserialize_with = "nullable")]
    status: Room<'a>,
    #[serde(default, deserialize_with = "nullable")]
    overhead: Room<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Named<'a> {
    name: String,
    #[serde(default, deserialize_with = "nullable")]
    labels: Labels<'a>,
}

#[derive(Default, Deserialize)]
struct NodeSpec {
    taints: Option<Vec<Taint>>,
    unschedulable: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Room<'a> {
    #[serde(alias = "podFixed")]
    allocatable: Option<Amounts<'a>>,
    capacity: Option<Amounts<'a>>,
}

impl Room<'_> {
    /// The API server copies a node's capacity where it has no `allocatable`.
    fn into_amounts(self) -> Amounts<'static> {
        let amounts = self.allocatable.or(self.capacity).unwrap_or_default();
        amounts.into_iter().map(|(name, quantity)| (name.into_owned(), quantity)).collect()
    }
}

impl Census {
    pub fn new(default_namespace: &str) -> Self {
        Self {
            snapshot: Snapshot::default(),
            hosts: BTreeMap::new(),
            pods: BTreeMap::new(),
            workloads: BTreeMap::new(),
            default_namespace: default_namespace.to_owned(),
            texts: Interner::default(),
        }
    }

    /// Takes an object as part of the cluster.
    pub fn add(&mut self, Object { kind, json }: Object<'_>) -> Result<(), Invalid> {
        match kind {
            ObjectKind::Pod | ObjectKind::Workload(_) => self.add_written(kind, json),
            ObjectKind::Claim => self.add_claim::<ClaimSpec>(json),
            ObjectKind::ClaimTemplate => self.add_claim::<TemplateSpec>(json),
            ObjectKind::Node | ObjectKind::Namespace | ObjectKind::RuntimeClass => {
                self.add_global(kind, json)
            }
        }
    }

    /// Returns a pod or a workload without taking it as part of the cluster. Adds anything else.
    pub fn propose(&mut self, object: Object<'_>) -> Result<Option<Manifest>, Invalid> {
        if object.kind == ObjectKind::Namespace {
            // Applying it keeps the labels that others have set.
            let key = ObjectName::global(&parse::<Global<'_>>("", object.json)?.metadata.name);
            let earlier = self.snapshot.namespaces.remove(&key).unwrap_or_default();
            self.add(object)?;
            let labels = self.snapshot.namespaces.entry(key).or_default();
            *labels = earlier.into_iter().chain(std::mem::take(labels)).collect();
            return Ok(None);
        }
        if ObjectKind::FACTS.contains(&object.kind) {
            return self.add(object).map(|()| None);
        }
        let written = Written::read(object.kind, object.json)?;
        Ok(Some(Manifest {
            reference: written.reference(&self.default_namespace, &mut self.texts),
            kind: object.kind.workload(),
            habits: written.habits.clone(),
            sketch: written.into_sketch(&mut self.texts)?,
        }))
    }

    /// Makes the nodes, if there are any, facts for verdicts under this policy.
    pub fn sort_nodes(&mut self, policy: &Arc<Policy>) {
        let mut inventory = Inventory::new(policy.clone());
        self.hosts.values().for_each(|host| inventory.insert(host.node.clone()));
        self.snapshot.inventory = (!self.hosts.is_empty()).then_some(inventory);
    }

    /// Every namespace that is known or has something in it. A name may repeat.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let used = self.pods.keys().chain(self.workloads.keys()).map(|own| &*own.namespace);
        self.snapshot.namespaces.keys().map(|own| &*own.name).chain(used.dedup())
    }

    /// Whether the pod is known to come from an earlier template than its workload now has.
    pub fn is_outdated(&self, pod: &PodRecord) -> bool {
        let Some(maker) = pod.owner.controller().and_then(|name| self.workloads.get(name)) else {
            return false;
        };
        let Some(revision) = &maker.habits.revision else { return false };
        match self.parent_of(maker).and_then(|name| self.workloads.get(name)) {
            Some(parent) => {
                parent.habits.revision.as_ref().is_some_and(|latest| latest != revision)
            }
            None => pod.sketch.labels().is_ok_and(|labels| {
                labels.get("controller-revision-hash").is_some_and(|own| **own != **revision)
            }),
        }
    }

    /// The workload that a person would name: the Deployment, not its ReplicaSet.
    pub fn top_of(&self, controller: &Reference, pod: &Sketch) -> Reference {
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
                tops.entry(controller).or_insert_with(|| self.top_of(controller, &pod.sketch));
            (top.clone(), name, pod)
        })
    }

    fn add_written(&mut self, kind: ObjectKind, json: &str) -> Result<(), Invalid> {
        let written = Written::read(kind, json)?;
        if written.is_finished {
            return Ok(());
        }
        let name = written.reference(&self.default_namespace, &mut self.texts);
        let Some(kind) = kind.workload() else {
            let pod = written.into_pod(&name, &mut self.texts)?;
            self.pods.insert(name, pod);
            return Ok(());
        };
        // A Deployment keeps ten old ReplicaSets.
        if !(kind == WorkloadKind::ReplicaSet && written.habits.replicas == 0) {
            let workload = written.into_workload(kind, &name, &mut self.texts)?;
            self.workloads.insert(name, workload);
        }
        Ok(())
    }

    fn add_claim<K: Kind>(&mut self, json: &str) -> Result<(), Invalid> {
        parse::<Slim<K>>("", json)?.within(&self.default_namespace).store(&mut self.snapshot);
        Ok(())
    }

    fn add_global(&mut self, kind: ObjectKind, json: &str) -> Result<(), Invalid> {
        let Global { metadata: Named { name, labels }, spec, status, overhead } = parse("", json)?;
        let mut labels = labels::kept(labels);
        let key = ObjectName::global(&name);
        if kind == ObjectKind::Node {
            let node = Arc::new(Node {
                name: name.clone(),
                labels,
                taints: spec.taints.unwrap_or_default(),
            });
            let is_cordoned = spec.unschedulable == Some(true);
            self.hosts.insert(name, Host { node, is_cordoned, allocatable: status.into_amounts() });
        } else if kind == ObjectKind::Namespace {
            labels.insert(NAMESPACE_NAME_LABEL.into(), Text::from(name));
            self.snapshot.namespaces.insert(key, labels);
        } else {
            let mut class = parse::<Slim<Scheduling>>("", json)?.into_spec().view();
            class.overhead = overhead.into_amounts();
            self.snapshot.runtime_classes.insert(key, class);
        }
        Ok(())
    }
}

/// A Deployment names its ReplicaSets after itself and a hash, which their pods carry as a label.
fn deployment_of(controller: &Reference, pod: &Sketch) -> Option<Reference> {
    let (name, hash) = controller.name.rsplit_once('-')?;
    let is_hashed = *controller.kind == *WorkloadKind::ReplicaSet.name()
        && **pod.labels().ok()?.get("pod-template-hash")? == *hash;
    let kind = Rc::from(WorkloadKind::Deployment.name());
    is_hashed.then(|| Reference {
        namespace: controller.namespace.clone(),
        kind,
        name: name.into(),
    })
}
