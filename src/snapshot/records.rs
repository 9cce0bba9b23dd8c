//! Pods and workloads, as a snapshot keeps them.

use std::fmt;
use std::rc::Rc;

use serde::Serialize;

use super::{ControllerSettings, InternedPod};
use crate::api::{Text, WorkloadKind};

/// Identifies a pod, a workload, or a controller of any other kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Reference {
    pub namespace: Rc<str>,
    pub kind: Rc<str>,
    pub name: Rc<str>,
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [kind, namespace, name] =
            [&self.kind, &self.namespace, &self.name].map(|part| Text::from(&**part));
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

impl Owner {
    /// The controller, if it has one.
    pub fn controller(&self) -> Option<&Reference> {
        if let Self::Controller(controller) = self { Some(controller) } else { None }
    }

    /// Whether the controller is a DaemonSet.
    pub fn is_daemon_set(&self) -> bool {
        matches!(self, Self::Controller(controller) if *controller.kind == *WorkloadKind::DaemonSet.name())
    }
}
