//! The watched kinds, each read only as far as a verdict needs it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::mem::swap;

use k8s_openapi::api::{core::v1 as core, node::v1 as node, resource::v1 as resource};
use kube::Resource;
use kube::core::{DynamicResourceScope, ObjectMeta};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::admission::{DeviceClasses, ObjectName, ObjectStore, RuntimeClass};
use crate::api::labels;
use crate::api::{Labels, Node, Taint, Toleration, nullable};

/// The part of a kind's spec that matters, and where it is kept in a snapshot.
pub trait Kind: DeserializeOwned + Default + Clone + Debug + Send + 'static {
    /// Lends its group, version and plural.
    type Full: Resource<DynamicType = ()> + k8s_openapi::Resource;

    fn store(self, name: ObjectName, labels: Labels<'static>, store: &mut ObjectStore);
    fn forget(name: &ObjectName, store: &mut ObjectStore);
    /// Trades every object of this kind between two snapshots.
    fn exchange(a: &mut ObjectStore, b: &mut ObjectStore);
}

/// An object with no status, annotations or managed fields, which are most of its bytes.
#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "")]
pub struct Slim<K: Kind> {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    /// A RuntimeClass has `scheduling` where the others have `spec`.
    #[serde(default, alias = "scheduling", deserialize_with = "nullable")]
    spec: K,
}

impl<K: Kind> Slim<K> {
    pub fn name(&self) -> ObjectName {
        ObjectName {
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone().unwrap_or_default(),
        }
    }

    pub fn into_spec(self) -> K {
        self.spec
    }

    /// Puts an object that names no namespace in this one.
    pub fn within(mut self, namespace: &str) -> Self {
        self.metadata.namespace.get_or_insert_with(|| namespace.to_owned());
        self
    }

    pub fn store(self, store: &mut ObjectStore) {
        let name = self.name();
        self.spec.store(name, labels::kept(self.metadata.labels.unwrap_or_default()), store);
    }
}

impl<K: Kind> Resource for Slim<K> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::Full::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::Full::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        K::Full::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::Full::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        name: Option<String>,
        namespace: Option<String>,
        resource_version: Option<String>,
        labels: Option<BTreeMap<String, String>>,
    }
    let Metadata { name, namespace, resource_version, labels } =
        Metadata::deserialize(deserializer)?;
    Ok(ObjectMeta { name, namespace, resource_version, labels, ..ObjectMeta::default() })
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct NodeSpec {
    #[serde(default, deserialize_with = "nullable")]
    taints: Vec<Taint>,
}

impl Kind for NodeSpec {
    type Full = core::Node;

    fn store(self, name: ObjectName, labels: Labels<'static>, store: &mut ObjectStore) {
        let node = Node { name: name.name.clone(), labels, taints: self.taints };
        match &mut store.node_index {
            Some(node_index) => node_index.insert(node),
            None => drop(store.nodes.insert(name, node)),
        }
    }

    fn forget(name: &ObjectName, store: &mut ObjectStore) {
        if let Some(node_index) = &mut store.node_index {
            node_index.remove(&name.name);
        }
    }

    fn exchange(a: &mut ObjectStore, b: &mut ObjectStore) {
        swap(&mut a.node_index, &mut b.node_index);
    }
}

/// Implements [`Kind`] for a spec whose views are kept in one table of the snapshot.
macro_rules! tabled_kind {
    ($spec:ty, $full:ty, $table:ident, $view:expr) => {
        impl Kind for $spec {
            type Full = $full;

            fn store(self, name: ObjectName, labels: Labels<'static>, store: &mut ObjectStore) {
                let view: fn(Self, Labels<'static>) -> _ = $view;
                store.$table.insert(name, view(self, labels));
            }

            fn forget(name: &ObjectName, store: &mut ObjectStore) {
                store.$table.remove(name);
            }

            fn exchange(a: &mut ObjectStore, b: &mut ObjectStore) {
                swap(&mut a.$table, &mut b.$table);
            }
        }
    };
}

tabled_kind!(NamespaceSpec, core::Namespace, namespaces, |_, labels| labels);
tabled_kind!(Scheduling, node::RuntimeClass, runtime_classes, |spec, _| spec.view());
tabled_kind!(ClaimSpec, resource::ResourceClaim, claims, |spec, _| spec.classes());
tabled_kind!(TemplateSpec, resource::ResourceClaimTemplate, claim_templates, |own, _| own
    .spec
    .classes());

#[derive(Clone, Debug, Default, Deserialize)]
pub struct NamespaceSpec {}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    node_selector: BTreeMap<String, String>,
    #[serde(deserialize_with = "owned_tolerations")]
    tolerations: Vec<Toleration<'static>>,
}

impl Scheduling {
    pub fn view(self) -> RuntimeClass {
        let (node_selector, tolerations) = (labels::kept(self.node_selector), self.tolerations);
        RuntimeClass { node_selector, tolerations, ..RuntimeClass::default() }
    }
}

fn owned_tolerations<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Toleration<'static>>, D::Error> {
    let borrowed: Vec<Toleration<'de>> = nullable(deserializer)?;
    Ok(borrowed.into_iter().map(Toleration::into_owned).collect())
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TemplateSpec {
    spec: ClaimSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimSpec {
    devices: Devices,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Devices {
    #[serde(default, deserialize_with = "nullable")]
    requests: Vec<DeviceRequest>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeviceRequest {
    /// Where `v1beta1` has it.
    device_class_name: Option<String>,
    exactly: Option<Choice>,
    #[serde(default, deserialize_with = "nullable")]
    first_available: Vec<Choice>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Choice {
    device_class_name: String,
}

impl ClaimSpec {
    fn classes(self) -> DeviceClasses {
        let classes = |own: DeviceRequest| {
            let choices = own.exactly.into_iter().chain(own.first_available);
            choices.map(|choice| choice.device_class_name).chain(own.device_class_name)
        };
        self.devices.requests.into_iter().flat_map(classes).collect()
    }
}
