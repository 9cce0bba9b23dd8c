//! The shape shared by the objects that a verdict can depend on. The server's watches and the
//! commands' snapshots both read them through it, so the two cannot understand a node differently.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Labels, nullable, shared_labels};

/// An object without its annotations and managed fields, which are most of its bytes. Its status is
/// skipped too, unless a type is given for it.
#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "Spec: Deserialize<'de> + Default, Status: Deserialize<'de> + Default")]
pub struct PartialObject<Spec, Status = IgnoredAny> {
    pub metadata: PartialMetadata,
    /// A RuntimeClass has `scheduling` where the others have `spec`.
    #[serde(default, alias = "scheduling", deserialize_with = "nullable")]
    pub spec: Spec,
    #[serde(default, deserialize_with = "nullable")]
    pub status: Status,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "MetadataFields<'_>")]
pub struct PartialMetadata {
    /// Only its name, namespace and resourceVersion, which a watch needs in this type.
    pub identity: ObjectMeta,
    pub labels: Labels<'static>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MetadataFields<'a> {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
    #[serde(borrow, default, deserialize_with = "nullable")]
    labels: Labels<'a>,
}

impl From<MetadataFields<'_>> for PartialMetadata {
    fn from(
        MetadataFields { name, namespace, resource_version, labels }: MetadataFields<'_>,
    ) -> Self {
        Self {
            identity: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() },
            labels: shared_labels::to_owned(labels),
        }
    }
}

/// Which object of a kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub struct ObjectName {
    pub namespace: Option<String>,
    #[serde(default)]
    pub name: String,
}

impl PartialMetadata {
    pub fn name(&self) -> ObjectName {
        ObjectName {
            namespace: self.identity.namespace.clone(),
            name: self.identity.name.clone().unwrap_or_default(),
        }
    }
}

impl ObjectName {
    /// The name of an object that is in no namespace.
    pub fn global(name: &str) -> Self {
        Self { namespace: None, name: name.to_owned() }
    }

    /// The name of an object in a namespace.
    pub fn within(namespace: &str, name: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), name: name.to_owned() }
    }
}
