//! Reads a custom workload into a snapshot, as one manifest for each of its templates.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::cluster_snapshot::CustomTemplate;
use super::interned_pod::StoredMetadata;
use super::metadata::RecordMetadata;
use super::{
    ClusterSnapshot, ControllerSettings, CustomRecord, Manifest, OtherObject, ParseError,
    Reference, parse,
};
use crate::api::{
    CustomKind, OperatorChanges, PodTemplate, Text, nullable, peek, search_for_templates,
};

/// Where operators keep an object's state in its `status`, if not in a condition.
const STATE_PATHS: [&str; 4] =
    ["phase", "state.phase", "jobDeploymentStatus", "applicationState.state"];
/// The states and conditions of an object that makes no more pods, in any case.
const FINAL_STATES: [&str; 5] = ["Complete", "Completed", "Succeeded", "Failed", "Terminated"];

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct CustomObject<'a> {
    #[serde(default, deserialize_with = "nullable")]
    metadata: RecordMetadata<'a>,
    status: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct StatusCondition {
    r#type: String,
    status: String,
}

impl ClusterSnapshot {
    /// Adds an object that exists in the cluster, if it is a custom workload. Nothing checks what a
    /// tenant writes in one, so what cannot be read is left out and fails no command.
    pub fn add_custom(&mut self, OtherObject { group, kind, json }: OtherObject<'_>) {
        let Some(known) = self.custom_kinds.get(group, kind) else { return };
        let Ok(CustomObject { metadata, status }) = serde_json::from_str(json) else { return };
        let is_over = metadata.deletion_timestamp.is_some() || status.is_some_and(is_finished);
        let mut templates = if is_over { Vec::new() } else { known.templates(json).found };
        if metadata.is_cluster_scoped() {
            templates.iter_mut().for_each(|template| template.changes = OperatorChanges::Anything);
        }
        let name = metadata.reference((group, kind), &self.default_namespace, &mut self.interner);
        let is_suspended = is_suspended(json);
        let record = CustomRecord {
            templates: templates
                .iter()
                .filter_map(|template| self.manifest(&name, template, is_suspended).ok())
                .collect(),
            owner: metadata.controller(&name, &mut self.interner),
        };
        self.custom_workloads.insert(name, record);
    }

    /// The templates of an object that is about to be applied. If its kind is not known, they are
    /// whatever pod specs a search finds.
    pub fn propose_custom(&mut self, object: OtherObject<'_>) -> Result<Vec<Manifest>, ParseError> {
        let OtherObject { group, kind, json } = object;
        let is_meant =
            |known: &&CustomKind| known.group == group && known.kind.eq_ignore_ascii_case(kind);
        let known =
            self.custom_kinds.get(group, kind).or_else(|| self.custom_kinds.iter().find(is_meant));
        if let Some(meant) = known.filter(|known| known.kind != kind) {
            return Err(ParseError(format!(
                "there is no kind {kind} in {group}. Use kind: {}",
                meant.kind
            )));
        }
        let templates =
            known.map_or_else(|| search_for_templates(json), |known| known.templates(json));
        if let Some(problem) = templates.problem {
            return Err(ParseError(problem));
        }
        if templates.found.is_empty() {
            return Ok(Vec::new());
        }
        let CustomObject { metadata, .. } = parse("", json)?;
        let name = metadata.reference((group, kind), &self.default_namespace, &mut self.interner);
        let is_suspended = is_suspended(json);
        templates
            .found
            .iter()
            .map(|template| self.manifest(&name, template, is_suspended))
            .collect()
    }

    fn manifest(
        &mut self,
        name: &Reference,
        template: &PodTemplate<'_>,
        is_suspended: bool,
    ) -> Result<Manifest, ParseError> {
        let PodTemplate { path, spec_path, labels, spec, replicas, changes, unknown_part } =
            template;
        let metadata =
            StoredMetadata { labels: *labels, annotations: None, names_a_pod_group: false };
        Ok(Manifest {
            reference: name.clone(),
            kind: None,
            custom: Some(CustomTemplate {
                path: path.as_str().into(),
                changes: *changes,
                unknown_part: *unknown_part,
            }),
            interned: self.interner.intern_pod(&metadata, parse(spec_path, spec)?, spec_path)?,
            controller_settings: ControllerSettings {
                replicas: *replicas,
                is_suspended,
                ..Default::default()
            },
        })
    }
}

fn is_suspended(json: &str) -> bool {
    json.contains("\"suspend\"")
        && ["spec.suspend", "spec.runPolicy.suspend"]
            .iter()
            .any(|path| peek(json.as_bytes(), path).unwrap_or(false))
}

fn is_finished(status: &RawValue) -> bool {
    let status = status.get().as_bytes();
    let is_final = |state: &str| FINAL_STATES.iter().any(|known| known.eq_ignore_ascii_case(state));
    let conditions: Vec<StatusCondition> = peek(status, "conditions").unwrap_or_default();
    conditions.iter().any(|condition| condition.status == "True" && is_final(&condition.r#type))
        || STATE_PATHS
            .iter()
            .any(|path| peek(status, path).is_ok_and(|state: Text<'_>| is_final(&state)))
}
