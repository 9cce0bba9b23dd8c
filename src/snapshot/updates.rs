//! Changes a snapshot object by object, as the controller's watches require.

use std::rc::Rc;

use super::{ClusterSnapshot, OptionalKind, OtherObject, ParseError, RawObject, Reference};
use crate::api::{ObjectKind, ObjectName};

/// Any kind that a snapshot holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SnapshotKind {
    Known(ObjectKind),
    Optional(OptionalKind),
    Custom { group: String, kind: String },
}

impl SnapshotKind {
    /// `None` for a controller of a built-in kind that a snapshot does not hold.
    pub fn of(reference: &Reference) -> Option<Self> {
        match &reference.group {
            Some(group) => {
                Some(Self::Custom { group: group.to_string(), kind: reference.kind.to_string() })
            }
            None => ObjectKind::all().find(|kind| *kind.name() == *reference.kind).map(Self::Known),
        }
    }

    /// Its API group and its `kind`.
    pub fn names(&self) -> (&str, &str) {
        match self {
            Self::Known(kind) => (kind.api_names().group, kind.name()),
            Self::Optional(kind) => (kind.names().0, kind.names().1),
            Self::Custom { group, kind } => (group, kind),
        }
    }
}

impl ClusterSnapshot {
    /// Puts a new version of an object in place of the old, which goes even if the new one is not kept.
    pub fn replace(
        &mut self,
        kind: &SnapshotKind,
        name: &ObjectName,
        json: &str,
    ) -> Result<(), ParseError> {
        self.remove(kind, name);
        match kind {
            SnapshotKind::Known(kind) => self.add(RawObject { kind: *kind, json }),
            _ => self.add_other(OtherObject { group: kind.names().0, kind: kind.names().1, json }),
        }
    }

    pub fn remove(&mut self, kind: &SnapshotKind, key: &ObjectName) {
        let reference = Reference {
            namespace: key.namespace.as_deref().unwrap_or(&self.default_namespace).into(),
            kind: kind.names().1.into(),
            name: Rc::from(&*key.name),
            group: matches!(kind, SnapshotKind::Custom { .. }).then(|| kind.names().0.into()),
        };
        let (store, storage, name) = (&mut self.store, &mut self.storage, &key.name);
        match kind {
            SnapshotKind::Known(ObjectKind::Node) => drop(self.hosts.remove(name)),
            SnapshotKind::Known(ObjectKind::Namespace) => {
                store.namespaces.remove(key);
                self.namespace_annotations.remove(name);
            }
            SnapshotKind::Known(ObjectKind::RuntimeClass) => {
                drop(store.runtime_classes.remove(key))
            }
            SnapshotKind::Known(ObjectKind::Claim) => drop(store.claims.remove(key)),
            SnapshotKind::Known(ObjectKind::ClaimTemplate) => {
                drop(store.claim_templates.remove(key))
            }
            SnapshotKind::Known(ObjectKind::DeviceClass) => drop(store.device_classes.remove(key)),
            SnapshotKind::Known(ObjectKind::Workload(_)) => drop(self.workloads.remove(&reference)),
            SnapshotKind::Known(ObjectKind::Pod) => drop(self.pods.remove(&reference)),
            SnapshotKind::Optional(OptionalKind::VolumeClaim) => {
                drop(storage.claims.as_mut().map(|all| all.remove(key)))
            }
            SnapshotKind::Optional(OptionalKind::Volume) => {
                drop(storage.volumes.as_mut().map(|all| all.remove(name)))
            }
            SnapshotKind::Optional(OptionalKind::StorageClass) => {
                drop(storage.classes.as_mut().map(|all| all.remove(name)))
            }
            SnapshotKind::Optional(OptionalKind::NodePool) => drop(self.node_pools.remove(name)),
            SnapshotKind::Custom { .. } => drop(self.custom_workloads.remove(&reference)),
        }
    }

    /// Removes each object of the kind for which `is_gone` is true. It is given the namespace, or else the
    /// default one, and the name.
    pub fn remove_where(&mut self, kind: &SnapshotKind, is_gone: impl Fn(&str, &str) -> bool) {
        type Names<'s> = Box<dyn Iterator<Item = (Option<&'s str>, &'s str)> + 's>;
        fn keyed<'s>(keys: impl Iterator<Item = &'s ObjectName> + 's) -> Names<'s> {
            Box::new(keys.map(|key| (key.namespace.as_deref(), &*key.name)))
        }
        fn named<'s>(names: impl Iterator<Item = &'s String> + 's) -> Names<'s> {
            Box::new(names.map(|name| (None, &**name)))
        }
        fn referred<'s>(
            all: impl Iterator<Item = &'s Reference> + 's,
            kind: &'s SnapshotKind,
        ) -> Names<'s> {
            let (group, name) = kind.names();
            let of_kind = all.filter(move |found| {
                *found.kind == *name && found.group.as_deref().is_none_or(|own| own == group)
            });
            Box::new(of_kind.map(|found| (Some(&*found.namespace), &*found.name)))
        }
        let (store, storage) = (&self.store, &self.storage);
        let names = match kind {
            SnapshotKind::Known(ObjectKind::Node) => named(self.hosts.keys()),
            SnapshotKind::Known(ObjectKind::Namespace) => keyed(store.namespaces.keys()),
            SnapshotKind::Known(ObjectKind::RuntimeClass) => keyed(store.runtime_classes.keys()),
            SnapshotKind::Known(ObjectKind::Claim) => keyed(store.claims.keys()),
            SnapshotKind::Known(ObjectKind::ClaimTemplate) => keyed(store.claim_templates.keys()),
            SnapshotKind::Known(ObjectKind::DeviceClass) => keyed(store.device_classes.keys()),
            SnapshotKind::Known(ObjectKind::Workload(_)) => referred(self.workloads.keys(), kind),
            SnapshotKind::Known(ObjectKind::Pod) => referred(self.pods.keys(), kind),
            SnapshotKind::Optional(OptionalKind::VolumeClaim) => {
                keyed(storage.claims.iter().flat_map(|all| all.keys()))
            }
            SnapshotKind::Optional(OptionalKind::Volume) => {
                named(storage.volumes.iter().flat_map(|all| all.keys()))
            }
            SnapshotKind::Optional(OptionalKind::StorageClass) => {
                named(storage.classes.iter().flat_map(|all| all.keys()))
            }
            SnapshotKind::Optional(OptionalKind::NodePool) => named(self.node_pools.keys()),
            SnapshotKind::Custom { .. } => referred(self.custom_workloads.keys(), kind),
        };
        let gone: Vec<_> = names
            .filter(|(namespace, name)| is_gone(namespace.unwrap_or(&self.default_namespace), name))
            .map(|(namespace, name)| ObjectName {
                namespace: namespace.map(str::to_owned),
                name: name.to_owned(),
            })
            .collect();
        gone.iter().for_each(|name| self.remove(kind, name));
    }

    /// Frees the texts that only removed objects had.
    pub fn free_unused(&mut self) {
        self.interner.free_unused();
    }
}
