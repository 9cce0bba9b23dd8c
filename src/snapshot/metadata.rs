//! The `metadata` of a pod or a workload, as far as a snapshot reads it.

use std::rc::Rc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Reference;
use super::interned_pod::{Interner, RawField, StoredAnnotations, StoredMetadata};
use crate::api::{Text, is_custom_group};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
#[serde(expecting = "struct Metadata")]
pub(super) struct RecordMetadata<'a> {
    name: Text<'a>,
    generate_name: Text<'a>,
    namespace: Text<'a>,
    uid: Option<IgnoredAny>,
    labels: RawField<'a>,
    pub annotations: Option<RecordAnnotations<'a>>,
    owner_references: Option<Vec<OwnerReference<'a>>>,
    pub deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(expecting = "struct Annotations")]
pub(super) struct RecordAnnotations<'a> {
    #[serde(borrow, default, rename = "deployment.kubernetes.io/revision")]
    pub revision: Text<'a>,
    #[serde(borrow, default, rename = "poolguard.dev/admitted-for")]
    admitted_for: RawField<'a>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<IgnoredAny>,
    #[serde(rename = "scheduling.k8s.io/group-name")]
    volcano_group: Option<IgnoredAny>,
    #[serde(rename = "pod-group-name")]
    kai_group: Option<IgnoredAny>,
    #[serde(rename = "yunikorn.apache.org/task-group-name")]
    yunikorn_group: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct OwnerReference<'a> {
    api_version: Text<'a>,
    kind: Text<'a>,
    name: Text<'a>,
    controller: Option<bool>,
}

impl<'a> RecordMetadata<'a> {
    pub fn stored(&self) -> StoredMetadata<'a> {
        let annotations = self.annotations.as_ref();
        StoredMetadata {
            labels: self.labels,
            names_a_pod_group: annotations.is_some_and(|all| {
                all.volcano_group.or(all.kai_group).or(all.yunikorn_group).is_some()
            }),
            annotations: annotations
                .map(|all| StoredAnnotations { admitted_for: all.admitted_for }),
        }
    }

    /// Whether it has the annotation of a static pod's mirror.
    pub fn is_mirror(&self) -> bool {
        self.annotations.as_ref().is_some_and(|annotations| annotations.mirror.is_some())
    }

    /// Whether the API server has stored it without a namespace.
    pub fn is_cluster_scoped(&self) -> bool {
        self.uid.is_some() && self.namespace.is_empty()
    }

    /// `generateName` stands in for a missing name.
    pub fn reference(
        &self,
        (group, kind): (&str, &str),
        default_namespace: &str,
        interner: &mut Interner,
    ) -> Reference {
        let Self { name, generate_name, namespace, .. } = self;
        let namespace = if namespace.is_empty() { default_namespace } else { namespace };
        Reference {
            namespace: interner.intern(namespace),
            kind: interner.intern(kind),
            name: Rc::from(&**if name.is_empty() { generate_name } else { name }),
            group: is_custom_group(group).then(|| interner.intern(group)),
        }
    }

    /// The owner that is marked as the controller of the object at `reference`.
    pub fn controller(&self, reference: &Reference, interner: &mut Interner) -> Option<Reference> {
        let owners = self.owner_references.as_ref()?;
        let OwnerReference { api_version, kind, name, .. } =
            owners.iter().find(|owner| owner.controller == Some(true))?;
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Some(Reference {
            namespace: reference.namespace.clone(),
            kind: interner.intern(kind),
            name: interner.intern(name),
            group: is_custom_group(group).then(|| interner.intern(group)),
        })
    }
}
