//! The kinds that the server watches, and where each is kept in an [`ObjectStore`].

use std::fmt::Debug;
use std::mem::swap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::admission::ObjectStore;
use crate::api::{
    DeviceClassSpec, Node, NodeSpec, ObjectKind, ObjectName, PartialObject, ResourceClaimSpec,
    ResourceClaimTemplateSpec, RuntimeClassScheduling,
};

/// Implemented by the part of each watched kind's spec that verdicts read.
pub trait WatchedKind: DeserializeOwned + Default + Clone + Debug + Send + 'static {
    const KIND: ObjectKind;

    /// Adds the object to the store, or replaces the one of its name.
    fn insert(object: PartialObject<Self>, store: &mut ObjectStore);
    /// Removes the object of this kind and name, if there is one.
    fn remove(name: &ObjectName, store: &mut ObjectStore);
    /// Swaps every object of this kind between two stores.
    fn swap_all(a: &mut ObjectStore, b: &mut ObjectStore);
}

super::impl_dynamic_resource!([K: WatchedKind] PartialObject<K>, metadata.identity);

impl WatchedKind for NodeSpec {
    const KIND: ObjectKind = ObjectKind::Node;

    fn insert(object: PartialObject<Self>, store: &mut ObjectStore) {
        match &mut store.node_index {
            Some(node_index) => node_index.insert(Node::from(object)),
            // The store of one review's look-ups has no index.
            None => drop(store.nodes.insert(object.metadata.name(), object.into())),
        }
    }

    fn remove(name: &ObjectName, store: &mut ObjectStore) {
        if let Some(node_index) = &mut store.node_index {
            node_index.remove(&name.name);
        }
    }

    fn swap_all(a: &mut ObjectStore, b: &mut ObjectStore) {
        swap(&mut a.node_index, &mut b.node_index);
    }
}

/// Implements [`WatchedKind`] for a kind that is kept in the field `$map` of the store. `$value`
/// turns an object into the value that is kept.
macro_rules! impl_watched_kind {
    ($spec:ty, $kind:ident, $map:ident, $value:expr) => {
        impl WatchedKind for $spec {
            const KIND: ObjectKind = ObjectKind::$kind;

            fn insert(object: PartialObject<Self>, store: &mut ObjectStore) {
                let value: fn(PartialObject<Self>) -> _ = $value;
                store.$map.insert(object.metadata.name(), value(object));
            }

            fn remove(name: &ObjectName, store: &mut ObjectStore) {
                store.$map.remove(name);
            }

            fn swap_all(a: &mut ObjectStore, b: &mut ObjectStore) {
                swap(&mut a.$map, &mut b.$map);
            }
        }
    };
}

impl_watched_kind!(NamespaceSpec, Namespace, namespaces, |object| object.metadata.labels);
impl_watched_kind!(RuntimeClassScheduling, RuntimeClass, runtime_classes, |object| {
    object.spec.into()
});
impl_watched_kind!(ResourceClaimSpec, Claim, claims, |object| object.spec.device_classes());
impl_watched_kind!(ResourceClaimTemplateSpec, ClaimTemplate, claim_templates, |object| {
    object.spec.spec.device_classes()
});
impl_watched_kind!(DeviceClassSpec, DeviceClass, device_classes, |object| {
    object.spec.extended_resource_name
});

/// Empty, because verdicts read only a namespace's labels.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct NamespaceSpec {}
