//! A snapshot that watches keep up to date, and how far it can be trusted.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::watcher::Event;
use uuid::Uuid;

use super::watches::WatchedObject;
use crate::api::{CustomKinds, ObjectKind, ObjectName};
use crate::cache::WatchStatus;
use crate::controller::events;
use crate::snapshot::{ClusterSnapshot, OptionalKind, Reference, SnapshotKind, Unlisted};

const DEFAULT_NAMESPACE: &str = "default";

pub struct WatchedCluster {
    pub snapshot: ClusterSnapshot,
    /// `None` for a kind that the cluster does not serve.
    kinds: HashMap<Arc<SnapshotKind>, Option<WatchedKind>>,
    hasher: RandomState,
}

struct WatchedKind {
    status: WatchStatus,
    api_version: String,
    is_listed: bool,
    /// By a hash of the namespace and the name, which would take several times the memory.
    uids: HashMap<u64, Uuid>,
}

impl WatchedCluster {
    pub fn new() -> Self {
        Self {
            snapshot: ClusterSnapshot::new(DEFAULT_NAMESPACE),
            kinds: HashMap::new(),
            hasher: RandomState::new(),
        }
    }

    pub fn set_custom_kinds(&mut self, kinds: CustomKinds) {
        self.kinds.retain(|kind, _| !matches!(**kind, SnapshotKind::Custom { .. }));
        self.snapshot.custom_workloads.clear();
        self.snapshot.custom_kinds = kinds;
    }

    /// Returns whether that is news.
    pub fn set_unserved(&mut self, kind: Arc<SnapshotKind>) -> bool {
        self.snapshot.remove_where(&kind, |_, _| true);
        !matches!(self.kinds.insert(kind, None), Some(None))
    }

    pub fn set_watching(
        &mut self,
        kind: Arc<SnapshotKind>,
        status: WatchStatus,
        api_version: String,
    ) {
        self.kinds.insert(
            kind,
            Some(WatchedKind { status, api_version, is_listed: false, uids: HashMap::new() }),
        );
    }

    pub fn observe(&mut self, kind: &SnapshotKind, event: Event<WatchedObject>) {
        let Some(Some(watched)) = self.kinds.get_mut(kind) else { return };
        let identify = |WatchedObject { metadata, .. }: &WatchedObject| {
            let name = ObjectName {
                namespace: metadata.namespace.clone(),
                name: metadata.name.clone().unwrap_or_default(),
            };
            (
                self.hasher.hash_one((
                    name.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE),
                    &*name.name,
                )),
                name,
            )
        };
        match event {
            Event::Init => {
                watched.is_listed = false;
                watched.uids.clear();
            }
            Event::Apply(object) | Event::InitApply(object) => {
                let (key, name) = identify(&object);
                watched.uids.insert(
                    key,
                    object.metadata.uid.and_then(|uid| uid.parse().ok()).unwrap_or_default(),
                );
                if let Err(error) = self.snapshot.replace(kind, &name, object.json.get()) {
                    tracing::warn!(resource = watched.status.resource(), name.namespace, name.name, %error, "left out of the audit");
                }
            }
            Event::Delete(object) => {
                let (key, name) = identify(&object);
                watched.uids.remove(&key);
                self.snapshot.remove(kind, &name);
            }
            Event::InitDone => {
                watched.is_listed = true;
                self.snapshot.remove_where(kind, |namespace, name| {
                    !watched.uids.contains_key(&self.hasher.hash_one((namespace, name)))
                });
            }
        }
    }

    /// Notes in the snapshot which kinds it lacks. An error says why it cannot be audited at all, which is when
    /// a listing is under way, or `poolguard audit` would fail too.
    pub fn check(&mut self) -> Result<(), String> {
        let expected = ObjectKind::all().count()
            + OptionalKind::ALL.len()
            + self.snapshot.custom_kinds.iter().count();
        self.snapshot.unlisted.clear();
        for (kind, watched) in &self.kinds {
            let Some(WatchedKind { status, is_listed, .. }) = watched else { continue };
            let is_current = *is_listed && !status.is_stale();
            if let SnapshotKind::Optional(optional) = **kind {
                // The objects of a stale watch stay, since it may go on where it was.
                self.snapshot.set_listed(optional, *is_listed);
            }
            let resource = status.resource().trim_start_matches("audited-").to_owned();
            match (&**kind, status.failure()) {
                _ if is_current => {}
                (_, None) => return Err(format!("The controller is listing {resource}.")),
                (SnapshotKind::Known(known), Some(cause)) if *known != ObjectKind::DeviceClass => {
                    return Err(format!("The controller cannot watch {resource}: {cause}"));
                }
                (kind, Some(cause)) => {
                    let is_workload = matches!(kind, SnapshotKind::Custom { .. });
                    self.snapshot.unlisted.push(Unlisted { resource, cause, is_workload });
                }
            }
        }
        self.snapshot.unlisted.sort_by(|a, b| a.resource.cmp(&b.resource));
        (self.kinds.len() == expected)
            .then_some(())
            .ok_or("The controller is starting its watches.".into())
    }

    /// What an Event needs to name a pod or a workload. `None` for one that is not watched.
    pub fn workload(&self, reference: &Reference) -> Option<ObjectReference> {
        self.object(&SnapshotKind::of(reference)?, Some(&reference.namespace), &reference.name)
    }

    pub fn object(
        &self,
        kind: &SnapshotKind,
        namespace: Option<&str>,
        name: &str,
    ) -> Option<ObjectReference> {
        let watched = self.kinds.get(kind)?.as_ref()?;
        let uid = watched
            .uids
            .get(&self.hasher.hash_one((namespace.unwrap_or(DEFAULT_NAMESPACE), name)))?;
        Some(ObjectReference {
            uid: Some(uid.to_string()),
            ..events::reference(&watched.api_version, kind.names().1, namespace, name)
        })
    }
}
