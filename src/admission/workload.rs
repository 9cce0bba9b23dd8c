//! The built-in kinds that hold a pod template.

use serde::Deserialize;

use serde_json::value::RawValue;

use crate::placement::Pod;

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

/// A workload, read as far as its template, which is kept as text to be compared whole.
#[derive(Debug, Deserialize)]
pub struct Template<'a> {
    #[serde(borrow)]
    spec: Spec<'a>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    template: Option<&'a RawValue>,
    #[serde(borrow)]
    job_template: Option<Box<Template<'a>>>,
}

impl<'a> Template<'a> {
    fn json(&self, kind: WorkloadKind) -> Option<&'a str> {
        let holder =
            if kind == WorkloadKind::CronJob { self.spec.job_template.as_ref()? } else { self };
        holder.spec.template.map(RawValue::get)
    }
}

/// A workload that is being created or updated.
#[derive(Debug)]
pub struct Workload<'a> {
    pub kind: WorkloadKind,
    pub pod: Pod<'a>,
    json: &'a str,
    old_json: Option<&'a str>,
}

impl<'a> Workload<'a> {
    /// Fails if `new` holds no readable pod template.
    pub fn new(
        kind: WorkloadKind,
        new: &Template<'a>,
        old: Option<&Template<'a>>,
    ) -> serde_json::Result<Self> {
        let json = new.json(kind).ok_or_else(|| serde::de::Error::missing_field("template"))?;
        Ok(Self {
            kind,
            pod: serde_json::from_str(json)?,
            json,
            old_json: old.and_then(|old| old.json(kind)),
        })
    }

    /// Whether this is an update that replaces no pod. The API server writes equal templates alike.
    pub(super) fn keeps_its_template(&self) -> bool {
        self.old_json == Some(self.json)
    }
}
