//! A pod cut down to what placement reads, in a form that replicas share.
//!
//! A pod is about 10 KB and a cluster may hold 150,000, but few differ in what is kept here.
//!
//! A field that `api::PodSpec` or `api::SchedulingSpec` reads must also be listed in
//! [`StoredPodSpec`], or the commands will not see it. `tests/snapshot` checks that.

use std::collections::HashSet;
use std::mem::take;
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{ParseError, parse};
use crate::api::{
    Labels, Pod, PodMetadata, PodVolume, SchedulingSpec, Text, VolumeClaimSpec, nullable,
};

/// A pod's metadata and spec, each as shared JSON that is parsed on demand.
#[derive(Clone, Debug)]
pub struct InternedPod {
    metadata: Rc<str>,
    spec: Rc<str>,
    path: Rc<str>,
    /// Those that have claims. They are kept apart, since claims' names differ between replicas.
    pub volumes: Box<[PodVolume]>,
    /// Whether an annotation or its spec puts it in a group of pods that are scheduled together.
    pub names_a_pod_group: bool,
    /// Whether it mounts a folder of its node.
    pub has_host_path: bool,
}

impl InternedPod {
    /// The pod as admission reads it.
    pub fn pod(&self) -> Result<Pod<'_>, ParseError> {
        Ok(Pod { metadata: self.metadata()?, spec: parse(&self.path, &self.spec)? })
    }

    /// What only the scheduler reads of it.
    pub fn scheduling(&self) -> Result<SchedulingSpec<'_>, ParseError> {
        parse(&self.path, &self.spec)
    }

    /// The size of what is kept of its spec.
    pub fn spec_bytes(&self) -> usize {
        self.spec.len()
    }

    /// Where the spec is in its object.
    pub fn spec_path(&self) -> &str {
        &self.path
    }

    /// `metadata.labels`.
    pub fn labels(&self) -> Result<Labels<'_>, ParseError> {
        Ok(self.metadata()?.labels)
    }

    fn metadata(&self) -> Result<PodMetadata<'_>, ParseError> {
        parse("metadata", &self.metadata)
    }

    /// A cheap key that is equal for pods of one snapshot that have equal specs.
    pub fn spec_identity(&self) -> usize {
        self.spec.as_ptr().addr()
    }

    /// A cheap key that is equal for pods of one snapshot that have equal metadata and specs.
    pub fn identity(&self) -> (usize, usize) {
        (self.metadata.as_ptr().addr(), self.spec_identity())
    }
}

/// Keeps one copy of each text.
#[derive(Debug, Default)]
pub(super) struct Interner(HashSet<Rc<str>>);

impl Interner {
    /// The shared copy of the text.
    pub fn intern(&mut self, text: &str) -> Rc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let shared = Rc::<str>::from(text);
            self.0.insert(shared.clone());
            shared
        })
    }

    pub fn free_unused(&mut self) {
        self.0.retain(|text| Rc::strong_count(text) > 1);
    }

    /// Stores a pod. `path` says where its spec is in its object.
    pub fn intern_pod(
        &mut self,
        metadata: &StoredMetadata<'_>,
        mut spec: StoredPodSpec<'_>,
        path: &str,
    ) -> Result<InternedPod, ParseError> {
        Ok(InternedPod {
            has_host_path: spec.volumes.iter().any(|volume| volume.host_path.is_some()),
            volumes: self.claimed_volumes(&mut spec),
            names_a_pod_group: metadata.names_a_pod_group
                || spec.workload_ref.or(spec.scheduling_group).is_some(),
            metadata: self.intern_json(&serde_json::to_string(metadata)?),
            spec: self.intern_json(&serde_json::to_string(&spec)?),
            path: self.intern(path),
        })
    }

    fn claimed_volumes(&mut self, spec: &mut StoredPodSpec<'_>) -> Box<[PodVolume]> {
        let (mut volumes, templates) = (take(&mut spec.volumes), take(&mut spec.claim_templates));
        // A StatefulSet's claim template replaces the volume of its name.
        volumes.retain(|volume| {
            !templates.iter().any(|template| *template.metadata.name == *volume.name)
        });
        let mut claimed = Vec::new();
        for Volume { name, persistent_volume_claim, ephemeral, .. } in volumes {
            claimed.extend(
                persistent_volume_claim
                    .map(|claim| PodVolume::Claim(self.intern(&claim.claim_name))),
            );
            let template = ephemeral.and_then(|ephemeral| ephemeral.volume_claim_template);
            claimed.extend(
                template.map(|template| PodVolume::Ephemeral(self.intern(&name), template.spec)),
            );
        }
        claimed.extend(templates.into_iter().map(|ClaimTemplate { metadata, spec }| {
            PodVolume::ClaimTemplate(self.intern(&metadata.name), spec)
        }));
        claimed.into()
    }

    /// Drops line breaks and indentation first. That is safe, since no JSON string holds a line break.
    fn intern_json(&mut self, json: &str) -> Rc<str> {
        if !json.contains('\n') {
            return self.intern(json);
        }
        self.intern(&json.lines().map(str::trim_ascii).collect::<String>())
    }
}

/// A field's JSON, unparsed. `None` if it is missing or null.
pub(super) type RawField<'a> = Option<&'a RawValue>;

/// Declares a struct that keeps only the listed fields when JSON is read into it and written out
/// again. Those before the `;` are copied unparsed, and those after it are ordinary declarations.
/// `$expecting` is what a parse error calls the struct.
macro_rules! stored_struct {
    ($name:ident, $expecting:literal { $($raw:ident),* ; $($parsed:tt)* }) => {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase", expecting = $expecting)]
        pub(super) struct $name<'a> {
            $(#[serde(borrow, skip_serializing_if = "Option::is_none")] pub $raw: RawField<'a>,)*
            $($parsed)*
        }
    };
}

/// The labels, and the one annotation that a stored pod is judged by.
#[derive(Serialize)]
pub(super) struct StoredMetadata<'a> {
    pub labels: RawField<'a>,
    pub annotations: Option<StoredAnnotations<'a>>,
    #[serde(skip)]
    pub names_a_pod_group: bool,
}

#[derive(Serialize)]
pub(super) struct StoredAnnotations<'a> {
    #[serde(rename = "poolguard.dev/admitted-for")]
    pub admitted_for: RawField<'a>,
}

stored_struct!(StoredPodSpec, "struct Spec" {
    node_selector, tolerations, runtime_class_name, resource_claims, service_account_name,
    service_account, resources, overhead, host_network, topology_spread_constraints,
    scheduler_name, scheduling_gates, priority, priority_class_name;
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub node_name: Text<'a>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub affinity: Option<StoredAffinity<'a>>,
    #[serde(borrow, deserialize_with = "nullable")]
    containers: Vec<StoredContainer<'a>>,
    #[serde(borrow, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    init_containers: Vec<StoredContainer<'a>>,
    #[serde(borrow, deserialize_with = "nullable", skip_serializing)]
    volumes: Vec<Volume<'a>>,
    #[serde(skip)]
    pub claim_templates: Vec<ClaimTemplate>,
    #[serde(skip_serializing)]
    workload_ref: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    scheduling_group: Option<IgnoredAny>,
});
stored_struct!(StoredAffinity, "struct Affinity" { node_affinity, pod_affinity, pod_anti_affinity; });
stored_struct!(StoredContainer, "struct Container" { resources, ports, restart_policy; });

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Volume<'a> {
    name: Text<'a>,
    persistent_volume_claim: Option<ClaimSource<'a>>,
    ephemeral: Option<EphemeralSource>,
    host_path: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource<'a> {
    #[serde(borrow, default)]
    claim_name: Text<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EphemeralSource {
    volume_claim_template: Option<ClaimTemplate>,
}

/// That of an ephemeral volume, or one of a StatefulSet's.
#[derive(Deserialize)]
pub(super) struct ClaimTemplate {
    #[serde(default, deserialize_with = "nullable")]
    metadata: ClaimTemplateMetadata,
    #[serde(default, deserialize_with = "nullable")]
    spec: Rc<VolumeClaimSpec>,
}

#[derive(Default, Deserialize)]
struct ClaimTemplateMetadata {
    #[serde(default, deserialize_with = "nullable")]
    name: String,
}
