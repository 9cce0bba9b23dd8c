//! Pods and workloads, as a snapshot keeps them.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use serde::Serialize;

use super::{ControllerSettings, InternedPod, Manifest};
use crate::api::{TemplateSource, Text, WorkloadKind};

/// Its DaemonSet pins a pod to each node, as the built-in one does.
const KRUISE_GROUP: &str = "apps.kruise.io";

/// Identifies a pod, a workload, or a controller of any other kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Reference {
    pub namespace: Rc<str>,
    pub kind: Rc<str>,
    pub name: Rc<str>,
    /// The API group of a custom kind. `None` for one of Kubernetes' own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Rc<str>>,
}

impl Reference {
    /// Whether it is of this built-in kind, and not of a custom one with the same name.
    pub fn is(&self, kind: WorkloadKind) -> bool {
        self.group.is_none() && *self.kind == *kind.name()
    }

    /// Its kind, with its group where it would pass for a built-in one: `Job.batch.volcano.sh`.
    pub fn qualified_kind(&self) -> String {
        let is_ambiguous = matches!(&*self.kind, "Pod" | "Service")
            || WorkloadKind::ALL.iter().any(|kind| *kind.name() == *self.kind);
        match self.group.as_ref().filter(|_| is_ambiguous) {
            Some(group) => format!("{}.{group}", self.kind),
            None => self.kind.to_string(),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.qualified_kind();
        let [kind, namespace, name] = [&*kind, &self.namespace, &self.name].map(Text::from);
        write!(f, "{kind} {namespace}/{name}")
    }
}

/// What creates a pod again when it is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// It is a bare pod.
    Nobody,
    /// It mirrors a static pod.
    Kubelet,
    Controller(Reference),
}

/// A pod that exists in the cluster.
#[derive(Debug)]
pub struct PodRecord {
    /// Its labels and spec, without what differs between replicas: `nodeName`, and for a DaemonSet's
    /// scheduled pod the node affinity, which pins it to its node.
    pub interned: InternedPod,
    /// `None` until it is scheduled.
    pub node: Option<Rc<str>>,
    pub owner: Owner,
    pub is_terminating: bool,
    /// Why it has no node, from its `PodScheduled` condition.
    pub scheduler_message: Option<Rc<str>>,
}

/// What has succeeded or failed. It shows what runs in a cluster only now and then.
#[derive(Debug, Default)]
pub struct Finished {
    pub pods: BTreeMap<Reference, Box<PodRecord>>,
    /// The controller of each Job that has one.
    pub job_owners: BTreeMap<Reference, Reference>,
}

/// A workload that exists in the cluster.
#[derive(Debug)]
pub struct WorkloadRecord {
    pub kind: WorkloadKind,
    pub template: InternedPod,
    pub controller_settings: ControllerSettings,
    /// Its own controller, such as a ReplicaSet's Deployment.
    pub owner: Option<Reference>,
}

/// A custom workload that exists in the cluster.
#[derive(Debug)]
pub struct CustomRecord {
    /// Empty once it has finished or is being deleted.
    pub templates: Vec<Manifest>,
    pub owner: Option<Reference>,
}

impl WorkloadRecord {
    pub fn source(&self) -> TemplateSource<'static> {
        TemplateSource::of_built_in(self.kind, self.controller_settings.awaits_selector)
    }
}

impl Owner {
    /// The controller, if it has one.
    pub fn controller(&self) -> Option<&Reference> {
        if let Self::Controller(controller) = self { Some(controller) } else { None }
    }

    /// Whether the controller is a DaemonSet.
    pub fn is_daemon_set(&self) -> bool {
        self.controller().is_some_and(|controller| {
            *controller.kind == *WorkloadKind::DaemonSet.name()
                && controller.group.as_deref().is_none_or(|group| group == KRUISE_GROUP)
        })
    }
}
