//! Parses a pod or a workload, and turns it into the record that a snapshot keeps.
//!
//! `expecting` keeps the text of a parse error independent of a type's name.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::controller_settings::{
    ControllerFields, ControllerSettings, PodFailurePolicy, RetryLimit, Strategy,
};
use super::interned_pod::{ClaimTemplate, Interner, StoredMetadata, StoredPodSpec};
use super::metadata::RecordMetadata;
use super::{
    InternedPod, ObjectKind, Owner, ParseError, PodRecord, Reference, WorkloadRecord, parse,
    parse_with,
};
use crate::api::{Text, WorkloadKind, gets_a_selector_later, nullable, object, peek};

/// A pod or a workload that still borrows from its JSON.
pub(super) struct ParsedWorkload<'a> {
    metadata: RecordMetadata<'a>,
    /// This and the spec are the pod's, or those of the workload's template.
    pod_metadata: StoredMetadata<'a>,
    spec: StoredPodSpec<'a>,
    kind: ObjectKind,
    pub controller_settings: ControllerSettings,
    /// Whether it is a pod or a Job that has succeeded or failed.
    pub is_finished: bool,
    scheduler_message: Option<Text<'a>>,
}

/// An object or a pod template, with a spec of type `S`.
#[derive(Deserialize)]
#[serde(expecting = "struct Whole")]
struct ObjectSections<'a, S> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    metadata: RecordMetadata<'a>,
    spec: S,
    #[serde(borrow, default, deserialize_with = "nullable")]
    status: RecordStatus<'a>,
}

/// The fields of `status` that are read, of pods and of every workload kind.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
#[serde(expecting = "struct Status")]
struct RecordStatus<'a> {
    phase: Text<'a>,
    #[serde(rename = "updateRevision")]
    update_revision: Text<'a>,
    succeeded: Option<u32>,
    failed: Option<u32>,
    conditions: Option<Vec<StatusCondition<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
#[serde(expecting = "struct Condition")]
struct StatusCondition<'a> {
    r#type: Text<'a>,
    status: Text<'a>,
    reason: Text<'a>,
    message: Text<'a>,
}

/// The pod template and the fields beside it that are read, of every workload kind.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct WorkloadSpec<'a> {
    #[serde(alias = "parallelism")]
    replicas: Option<u32>,
    completions: Option<u32>,
    backoff_limit: Option<u32>,
    backoff_limit_per_index: Option<u32>,
    #[serde(default, deserialize_with = "nullable")]
    pod_failure_policy: PodFailurePolicy<'a>,
    #[serde(default, alias = "updateStrategy", deserialize_with = "nullable")]
    strategy: Strategy<'a>,
    volume_claim_templates: Option<Vec<ClaimTemplate>>,
    ordinals: Option<Ordinals>,
    suspend: Option<bool>,
    paused: Option<bool>,
    template: PodTemplate<'a>,
}

#[derive(Deserialize)]
struct Ordinals {
    start: Option<u32>,
}

type PodTemplate<'a> = ObjectSections<'a, StoredPodSpec<'a>>;

/// Refuses an array, which serde would otherwise read as the struct's fields in order.
#[derive(Deserialize)]
#[serde(transparent, bound = "T: Deserialize<'de>")]
struct MapOnly<T>(#[serde(deserialize_with = "object")] T);

impl<'a> RecordStatus<'a> {
    fn scheduler_message(self) -> Option<Text<'a>> {
        let mut conditions = self.conditions.into_iter().flatten();
        let StatusCondition { reason, message, .. } = conditions.find(|condition| {
            (&*condition.r#type, &*condition.status) == ("PodScheduled", "False")
        })?;
        [message, reason].into_iter().find(|text| !text.is_empty())
    }

    fn replica_failure(&self) -> Option<&str> {
        let mut conditions = self.conditions.iter().flatten();
        let failure = conditions.find(|condition| {
            (&*condition.r#type, &*condition.status) == ("ReplicaFailure", "True")
        })?;
        Some(&failure.message)
    }

    /// A pod says so in its phase, and a Job in a condition.
    fn is_finished(&self) -> bool {
        let is_final = |condition: &StatusCondition<'_>| {
            matches!((&*condition.r#type, &*condition.status), ("Complete" | "Failed", "True"))
        };
        matches!(&*self.phase, "Succeeded" | "Failed")
            || self.conditions.iter().flatten().any(is_final)
    }
}

impl<'a> ParsedWorkload<'a> {
    /// Parses an object. Any kind that is not a workload is read as a pod.
    pub fn read(kind: ObjectKind, json: &'a str) -> Result<Self, ParseError> {
        let Some(workload) = kind.workload() else {
            let ObjectSections { metadata, spec, status } = parse("", json)?;
            let (pod_metadata, is_finished) = (metadata.stored(), status.is_finished());
            return Ok(Self {
                metadata,
                pod_metadata,
                spec,
                kind,
                controller_settings: ControllerSettings::default(),
                is_finished,
                scheduler_message: status.scheduler_message(),
            });
        };
        let ObjectSections { metadata, spec: MapOnly(spec), status } =
            parse_workload(workload, json)?;
        let WorkloadSpec { replicas, completions, strategy, mut template, .. } = spec;
        template.spec.claim_templates = spec.volume_claim_templates.unwrap_or_default();
        let retry_limit = RetryLimit {
            backoff_limit: spec.backoff_limit,
            backoff_limit_per_index: spec.backoff_limit_per_index,
            pod_failure_policy: spec.pod_failure_policy,
        };
        let fields = ControllerFields {
            replicas,
            completions,
            retry_limit,
            strategy,
            is_paused: spec.paused == Some(true),
            replica_failure: status.replica_failure(),
            succeeded: status.succeeded.unwrap_or(0),
            failed: status.failed.unwrap_or(0),
            awaits_selector: gets_a_selector_later(workload, json),
            first_ordinal: spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0),
            is_suspended: spec.suspend == Some(true)
                || workload == WorkloadKind::CronJob
                    && peek(json.as_bytes(), "spec.suspend").unwrap_or(false),
        };
        let annotated_revision = metadata
            .annotations
            .as_ref()
            .map(|annotations| &annotations.revision)
            .filter(|revision| !revision.is_empty());
        let revision = annotated_revision.unwrap_or(&status.update_revision);
        Ok(Self {
            controller_settings: fields.settings(workload, revision),
            metadata,
            pod_metadata: template.metadata.stored(),
            spec: template.spec,
            kind,
            is_finished: status.is_finished(),
            scheduler_message: None,
        })
    }

    pub fn reference(&self, default_namespace: &str, interner: &mut Interner) -> Reference {
        self.metadata.reference(("", self.kind.name()), default_namespace, interner)
    }

    pub fn controller(&self, reference: &Reference, interner: &mut Interner) -> Option<Reference> {
        self.metadata.controller(reference, interner)
    }

    /// The record of a pod. What ties it to its node is taken out of the spec, so replicas share one.
    pub fn into_pod_record(
        mut self,
        reference: &Reference,
        interner: &mut Interner,
    ) -> Result<PodRecord, ParseError> {
        let node = Some(std::mem::take(&mut self.spec.node_name)).filter(|name| !name.is_empty());
        // Anyone can name a Node as a pod's owner, and nothing then creates that pod again.
        let is_node = |owner: &Reference| owner.group.is_none() && *owner.kind == *"Node";
        let owner = match self.controller(reference, interner) {
            Some(controller) if !is_node(&controller) => Owner::Controller(controller),
            _ if self.metadata.is_mirror() => Owner::Kubelet,
            _ => Owner::Nobody,
        };
        if node.is_some()
            && owner.is_daemon_set()
            && let Some(affinity) = &mut self.spec.affinity
        {
            affinity.node_affinity = None;
        }
        Ok(PodRecord {
            scheduler_message: self
                .scheduler_message
                .take()
                .filter(|_| node.is_none())
                .map(|message| interner.intern(&message)),
            node: node.map(|name| interner.intern(&name)),
            owner,
            is_terminating: self.metadata.deletion_timestamp.is_some(),
            interned: self.into_interned(interner)?,
        })
    }

    pub fn into_workload_record(
        self,
        kind: WorkloadKind,
        reference: &Reference,
        interner: &mut Interner,
    ) -> Result<WorkloadRecord, ParseError> {
        let (controller_settings, owner) =
            (self.controller_settings.clone(), self.controller(reference, interner));
        Ok(WorkloadRecord {
            kind,
            controller_settings,
            owner,
            template: self.into_interned(interner)?,
        })
    }

    /// The pod or the template, as it is written.
    pub fn into_interned(self, interner: &mut Interner) -> Result<InternedPod, ParseError> {
        let path = self.kind.workload().map_or("spec", WorkloadKind::spec_path);
        interner.intern_pod(&self.pod_metadata, self.spec, path)
    }
}

/// Parses a workload. The result's `spec` is the one that holds the template: a CronJob's is its Job's.
///
/// One pass is enough where that is the object's own spec. A deeper one takes a second pass.
fn parse_workload(
    kind: WorkloadKind,
    json: &str,
) -> Result<ObjectSections<'_, MapOnly<WorkloadSpec<'_>>>, ParseError> {
    if kind.spec_path() == "spec.template.spec"
        && let Ok(MapOnly(sections)) = serde_json::from_str(json)
    {
        return Ok(sections);
    }
    // An invalid workload comes here too, so that every kind words and orders its errors alike:
    // the metadata and status, then the template, then the rest of the spec.
    let ObjectSections::<IgnoredAny> { metadata, status, .. } = parse("", json)?;
    let spec = parse_with(kind.template_parent(), "", json).map_err(|error| {
        parse_with(kind.template::<PodTemplate<'_>>(), "", json).err().unwrap_or(error)
    })?;
    Ok(ObjectSections { metadata, spec, status })
}
