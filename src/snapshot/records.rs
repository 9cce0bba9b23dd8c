//! Pods and workloads, as a census keeps them.

use std::fmt;
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::controller_settings::{ControllerSettings, Settings, Strategy};
use super::interned_pod::{Interner, Raw, Spec};
use super::{InternedPod, ObjectKind, ParseError, parse, parse_with};
use crate::api::{Text, WorkloadKind, nullable};

/// Which pod, or which thing that makes pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Reference {
    pub namespace: Rc<str>,
    pub kind: Rc<str>,
    pub name: Rc<str>,
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [kind, namespace, name] =
            [&self.kind, &self.namespace, &self.name].map(|own| Text::from(&**own));
        write!(f, "{kind} {namespace}/{name}")
    }
}

/// Who makes a pod again when it is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Nobody,
    /// It mirrors a static pod.
    Kubelet,
    Controller(Reference),
}

#[derive(Debug)]
pub struct PodRecord {
    /// Without its `nodeName`, and for a DaemonSet's running pod without the affinity that pins it.
    pub interned: InternedPod,
    pub node: Option<Rc<str>>,
    pub owner: Owner,
    pub is_terminating: bool,
}

#[derive(Debug)]
pub struct WorkloadRecord {
    pub kind: WorkloadKind,
    pub template: InternedPod,
    pub controller_settings: ControllerSettings,
    pub owner: Option<Reference>,
}

/// A pod or a workload, read once.
pub(super) struct ParsedWorkload<'a> {
    metadata: Metadata<'a>,
    labels: Raw<'a>,
    spec: Spec<'a>,
    kind: ObjectKind,
    pub controller_settings: ControllerSettings,
    pub is_finished: bool,
}

#[derive(Deserialize)]
struct Whole<'a, S> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    metadata: Metadata<'a>,
    spec: S,
    #[serde(borrow, default, deserialize_with = "nullable")]
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Metadata<'a> {
    name: Text<'a>,
    generate_name: Text<'a>,
    namespace: Text<'a>,
    labels: Raw<'a>,
    annotations: Option<Annotations<'a>>,
    owner_references: Option<Vec<OwnerReference<'a>>>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct OwnerReference<'a> {
    kind: Text<'a>,
    name: Text<'a>,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Status<'a> {
    phase: Text<'a>,
    #[serde(rename = "updateRevision")]
    update_revision: Text<'a>,
    succeeded: Option<u32>,
    failed: Option<u32>,
    conditions: Option<Vec<Condition<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Condition<'a> {
    r#type: Text<'a>,
    status: Text<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct WorkloadSpec<'a> {
    #[serde(alias = "parallelism")]
    replicas: Option<u32>,
    completions: Option<u32>,
    backoff_limit: Option<u32>,
    backoff_limit_per_index: Option<IgnoredAny>,
    pod_failure_policy: Option<IgnoredAny>,
    #[serde(default, alias = "updateStrategy", deserialize_with = "nullable")]
    strategy: Strategy<'a>,
    volume_claim_templates: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Annotations<'a> {
    #[serde(borrow, default, rename = "deployment.kubernetes.io/revision")]
    revision: Text<'a>,
}

impl Status<'_> {
    /// A pod says so in its phase, and a Job in a condition.
    fn is_finished(&self) -> bool {
        let ends = |one: &Condition<'_>| {
            matches!((&*one.r#type, &*one.status), ("Complete" | "Failed", "True"))
        };
        matches!(&*self.phase, "Succeeded" | "Failed") || self.conditions.iter().flatten().any(ends)
    }
}

impl<'a> ParsedWorkload<'a> {
    /// Any kind but a workload is read as a pod.
    pub fn read(kind: ObjectKind, json: &'a str) -> Result<Self, ParseError> {
        let Some(workload) = kind.workload() else {
            let Whole { metadata, spec, status } = parse("", json)?;
            let (labels, is_finished) = (metadata.labels, status.is_finished());
            return Ok(Self {
                metadata,
                labels,
                spec,
                kind,
                controller_settings: ControllerSettings::default(),
                is_finished,
            });
        };
        let Whole::<IgnoredAny> { metadata, status, .. } = parse("", json)?;
        let mut template: Whole<'a, Spec<'a>> = parse_with(workload.template(), "", json)?;
        let spec: WorkloadSpec<'a> = parse_with(workload.template_parent(), "", json)?;
        let WorkloadSpec { replicas, completions, strategy, .. } = spec;
        if spec.volume_claim_templates.is_some_and(|claims| !claims.is_empty()) {
            template.spec.claim_a_volume();
        }
        let has_own_rules = spec.pod_failure_policy.or(spec.backoff_limit_per_index).is_some();
        let settings = Settings {
            replicas,
            completions,
            backoff_limit: (!has_own_rules).then_some(spec.backoff_limit),
            strategy,
        };
        let annotated =
            metadata.annotations.as_ref().map(|own| &own.revision).filter(|own| !own.is_empty());
        let revision = annotated.unwrap_or(&status.update_revision);
        Ok(Self {
            controller_settings: settings.controller_settings(
                workload,
                revision,
                status.succeeded.unwrap_or(0),
                status.failed.unwrap_or(0),
            ),
            metadata,
            labels: template.metadata.labels,
            spec: template.spec,
            kind,
            is_finished: status.is_finished(),
        })
    }

    pub fn reference(&self, default_namespace: &str, texts: &mut Interner) -> Reference {
        let Metadata { name, generate_name, namespace, .. } = &self.metadata;
        Reference {
            namespace: texts.share(if namespace.is_empty() {
                default_namespace
            } else {
                namespace
            }),
            kind: texts.share(self.kind.name()),
            name: Rc::from(&**if name.is_empty() { generate_name } else { name }),
        }
    }

    pub fn into_pod(
        mut self,
        own: &Reference,
        texts: &mut Interner,
    ) -> Result<PodRecord, ParseError> {
        let node = Some(std::mem::take(&mut self.spec.node_name)).filter(|name| !name.is_empty());
        let owner = match self.controller(own, texts) {
            None => Owner::Nobody,
            Some(controller) if *controller.kind == *"Node" => Owner::Kubelet,
            Some(controller) => Owner::Controller(controller),
        };
        if node.is_some()
            && owner.is_daemon_set()
            && let Some(affinity) = &mut self.spec.affinity
        {
            affinity.node_affinity = None;
        }
        Ok(PodRecord {
            node: node.map(|name| texts.share(&name)),
            owner,
            is_terminating: self.metadata.deletion_timestamp.is_some(),
            interned: self.into_interned(texts)?,
        })
    }

    pub fn into_workload(
        self,
        kind: WorkloadKind,
        own: &Reference,
        texts: &mut Interner,
    ) -> Result<WorkloadRecord, ParseError> {
        let (controller_settings, owner) =
            (self.controller_settings.clone(), self.controller(own, texts));
        Ok(WorkloadRecord {
            kind,
            controller_settings,
            owner,
            template: self.into_interned(texts)?,
        })
    }

    pub fn into_interned(self, texts: &mut Interner) -> Result<InternedPod, ParseError> {
        let place = self.kind.workload().map_or("spec", WorkloadKind::spec_path);
        texts.interned(self.labels, self.spec, place)
    }

    fn controller(&self, own: &Reference, texts: &mut Interner) -> Option<Reference> {
        let owners = self.metadata.owner_references.as_ref()?;
        let OwnerReference { kind, name, .. } =
            owners.iter().find(|one| one.controller == Some(true))?;
        Some(Reference {
            namespace: own.namespace.clone(),
            kind: texts.share(kind),
            name: texts.share(name),
        })
    }
}

impl Owner {
    pub fn controller(&self) -> Option<&Reference> {
        if let Self::Controller(controller) = self { Some(controller) } else { None }
    }

    pub fn is_daemon_set(&self) -> bool {
        matches!(self, Self::Controller(own) if *own.kind == *WorkloadKind::DaemonSet.name())
    }
}
