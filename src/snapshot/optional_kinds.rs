//! The kinds that a command can do without: a cluster may not serve them, or a role not list them.

use super::{ClusterSnapshot, OtherObject, ParseError, parse};
use crate::api::{
    NodePool, PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeClaimPhase,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OptionalKind {
    VolumeClaim,
    Volume,
    StorageClass,
    NodePool,
}

impl OptionalKind {
    pub const ALL: &[Self] = &[Self::VolumeClaim, Self::Volume, Self::StorageClass, Self::NodePool];
    pub const STORAGE: &[Self] = &[Self::VolumeClaim, Self::Volume, Self::StorageClass];

    /// Its group, kind and plural.
    pub fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::VolumeClaim => ("", "PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::Volume => ("", "PersistentVolume", "persistentvolumes"),
            Self::StorageClass => ("storage.k8s.io", "StorageClass", "storageclasses"),
            Self::NodePool => ("karpenter.sh", "NodePool", "nodepools"),
        }
    }

    fn of(object: OtherObject<'_>) -> Option<Self> {
        Self::ALL.iter().copied().find(|known| {
            let (group, kind, _) = known.names();
            (group, kind) == (object.group, object.kind)
        })
    }
}

impl ClusterSnapshot {
    /// Adds an object of a snapshot file, if it is of an optional kind or a custom workload.
    pub fn add_other(&mut self, object: OtherObject<'_>) -> Result<(), ParseError> {
        let Some(kind) = OptionalKind::of(object) else {
            self.add_custom(object);
            return Ok(());
        };
        // Whoever saves one kind of storage object is taken to save the claims too, even if there are none.
        if OptionalKind::STORAGE.contains(&kind) {
            self.set_listed(OptionalKind::VolumeClaim, true);
        }
        self.set_listed(kind, true);
        self.add_optional(kind, object.json)
    }

    /// Adds a storage object or a NodePool that is about to be applied. A claim or a volume that exists
    /// keeps its binding, so it is left as it is.
    pub fn propose_optional(&mut self, object: OtherObject<'_>) -> Result<(), ParseError> {
        match OptionalKind::of(object) {
            Some(OptionalKind::VolumeClaim) => {
                let claim = PersistentVolumeClaim {
                    phase: VolumeClaimPhase::Proposed,
                    ..self.parse_claim(object.json)?
                };
                if let Some(claims) = &mut self.storage.claims {
                    claims.entry(claim.name.clone()).or_insert(claim);
                }
            }
            Some(OptionalKind::Volume) => {
                let volume: PersistentVolume = parse("", object.json)?;
                if let Some(volumes) = &mut self.storage.volumes {
                    volumes.entry(volume.name.clone()).or_insert(volume);
                }
            }
            Some(kind) => self.add_optional(kind, object.json)?,
            None => {}
        }
        Ok(())
    }

    /// Says whether an object of the kind that is not added does not exist.
    pub fn set_listed(&mut self, kind: OptionalKind, is_listed: bool) {
        fn set<T: Default>(objects: &mut Option<T>, is_listed: bool) {
            *objects = is_listed.then(|| objects.take().unwrap_or_default());
        }
        match kind {
            OptionalKind::VolumeClaim => set(&mut self.storage.claims, is_listed),
            OptionalKind::Volume => set(&mut self.storage.volumes, is_listed),
            OptionalKind::StorageClass => set(&mut self.storage.classes, is_listed),
            OptionalKind::NodePool => {}
        }
    }

    pub(super) fn add_optional(
        &mut self,
        kind: OptionalKind,
        json: &str,
    ) -> Result<(), ParseError> {
        match kind {
            OptionalKind::VolumeClaim => {
                let claim = self.parse_claim(json)?;
                self.storage.claims.as_mut().map(|claims| claims.insert(claim.name.clone(), claim));
            }
            OptionalKind::Volume => {
                let volume: PersistentVolume = parse("", json)?;
                self.storage
                    .volumes
                    .as_mut()
                    .map(|volumes| volumes.insert(volume.name.clone(), volume));
            }
            OptionalKind::StorageClass => {
                let class: StorageClass = parse("", json)?;
                self.storage
                    .classes
                    .as_mut()
                    .map(|classes| classes.insert(class.name.clone(), class));
            }
            OptionalKind::NodePool => {
                let node_pool: NodePool = parse("", json)?;
                self.node_pools.insert(node_pool.name.clone(), node_pool);
            }
        }
        Ok(())
    }

    fn parse_claim(&self, json: &str) -> Result<PersistentVolumeClaim, ParseError> {
        let mut claim: PersistentVolumeClaim = parse("", json)?;
        claim.name.namespace.get_or_insert_with(|| self.default_namespace.clone());
        Ok(claim)
    }
}
