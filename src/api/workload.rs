//! The built-in kinds that hold a pod template.

use serde::Deserialize;

use serde_json::value::RawValue;

use crate::api::Pod;

/// A kind whose controller makes pods from a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    ReplicationController,
    Job,
    CronJob,
}

impl WorkloadKind {
    /// Every kind.
    pub const ALL: [Self; 7] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::Job,
        Self::CronJob,
    ];

    /// `None` for any other kind, a custom resource of the same name included.
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == kind && known.group() == group)
    }

    /// As in a manifest's `kind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::ReplicaSet => "ReplicaSet",
            Self::ReplicationController => "ReplicationController",
            Self::Job => "Job",
            Self::CronJob => "CronJob",
        }
    }

    /// Its API group.
    pub fn group(self) -> &'static str {
        match self {
            Self::ReplicationController => "",
            Self::Job | Self::CronJob => "batch",
            _ => "apps",
        }
    }

    /// Where the pod's spec is in an object of this kind.
    pub fn spec_path(self) -> &'static str {
        match self {
            Self::CronJob => "spec.jobTemplate.spec.template.spec",
            _ => "spec.template.spec",
        }
    }
}

/// A workload, read as far as its template.
#[derive(Debug, Deserialize)]
pub struct Template<T> {
    spec: Spec<T>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec<T> {
    template: Option<T>,
    job_template: Option<Box<Template<T>>>,
}

impl<T> Template<T> {
    fn of(self, kind: WorkloadKind) -> serde_json::Result<T> {
        let holder = if kind == WorkloadKind::CronJob {
            self.spec.job_template.map(|own| *own)
        } else {
            Some(self)
        };
        holder
            .and_then(|own| own.spec.template)
            .ok_or_else(|| serde::de::Error::missing_field("template"))
    }
}

/// A workload that is being created or updated.
#[derive(Debug)]
pub struct Workload<'a> {
    pub kind: WorkloadKind,
    pub pod: Pod<'a>,
    /// Whether this is an update that replaces no pod.
    pub keeps_its_template: bool,
}

impl<'a> Workload<'a> {
    /// Fails if it holds no pod template.
    pub fn created(kind: WorkloadKind, new: Template<Pod<'a>>) -> serde_json::Result<Self> {
        Ok(Self { kind, pod: new.of(kind)?, keeps_its_template: false })
    }

    /// The templates are compared as text, since the API server writes equal ones alike.
    pub fn updated(
        kind: WorkloadKind,
        new: Template<&'a RawValue>,
        old: Option<Template<&'a RawValue>>,
    ) -> serde_json::Result<Self> {
        let (new, old) = (new.of(kind)?.get(), old.and_then(|old| old.of(kind).ok()));
        Ok(Self {
            kind,
            pod: serde_json::from_str(new)?,
            keeps_its_template: old.map(RawValue::get) == Some(new),
        })
    }
}
