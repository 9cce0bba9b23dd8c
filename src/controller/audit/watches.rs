//! Watches every kind that an audit reads, and passes each object on as JSON.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use kube::core::{ApiResource, ObjectMeta};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};
use tokio::time::{Duration, sleep};

use crate::api::{CustomKinds, ObjectKind, is_custom_group, peek};
use crate::cache::{WatchStatus, discovery};
use crate::controller::{Policies, PolicyInForce};
use crate::snapshot::{OptionalKind, SnapshotKind, UNFINISHED_PODS};

/// After a failure, and between looks for a kind that the cluster does not serve.
const RETRY_AFTER: Duration = Duration::from_secs(30);

pub enum Change {
    Policy(PolicyInForce),
    /// The custom kinds are now these, and each will be listed anew.
    CustomKinds(CustomKinds),
    Unserved(Arc<SnapshotKind>),
    /// It comes with no `apiVersion` while that cannot be found out.
    Watching(Arc<SnapshotKind>, WatchStatus, String),
    Object(Arc<SnapshotKind>, Event<WatchedObject>),
}

/// The API groups that the cluster serves, once they are known.
type ServedGroups = watch::Receiver<Option<Vec<String>>>;

pub async fn watch_cluster(client: &Client, mut policies: Policies, changes: mpsc::Sender<Change>) {
    let (groups, served) = watch::channel(None);
    let watch = |kind, plural: &str| {
        let watch = KindWatch {
            client,
            kind: Arc::new(kind),
            plural: plural.to_owned(),
            changes: &changes,
        };
        watch.run(served.clone())
    };
    let known = ObjectKind::all().map(|kind| watch(SnapshotKind::Known(kind), kind.plural()));
    let optional =
        OptionalKind::ALL.iter().map(|kind| watch(SnapshotKind::Optional(*kind), kind.names().2));
    // One request tells of all the custom kinds that a cluster lacks, which is most of them.
    let find_groups = async {
        loop {
            if let Ok(list) = client.list_api_groups().await {
                groups
                    .send_replace(Some(list.groups.into_iter().map(|group| group.name).collect()));
            }
            sleep(RETRY_AFTER).await;
        }
    };
    let custom = async {
        loop {
            let kinds = policies.borrow().policy.workloads.clone();
            changes.send(Change::CustomKinds(kinds.clone())).await.ok()?;
            let watches = kinds.iter().map(|row| {
                watch(
                    SnapshotKind::Custom { group: row.group.clone(), kind: row.kind.clone() },
                    &row.plural,
                )
            });
            let until_they_change = async {
                loop {
                    let in_force = policies.borrow_and_update().clone();
                    if in_force.policy.workloads != kinds {
                        return Some(());
                    }
                    changes.send(Change::Policy(in_force)).await.ok()?;
                    policies.changed().await.ok()?;
                }
            };
            tokio::select! {
                _ = join_all(watches) => return None::<()>,
                changed = until_they_change => changed?,
            }
        }
    };
    tokio::select! {
        _ = join_all(known.chain(optional)) => {}
        _ = custom => {}
        () = find_groups => {}
    }
}

struct KindWatch<'a> {
    client: &'a Client,
    kind: Arc<SnapshotKind>,
    plural: String,
    changes: &'a mpsc::Sender<Change>,
}

/// Takes a watch's series away when it ends, so that a kind which is gone raises no alert.
struct Exported(WatchStatus);

impl Drop for Exported {
    fn drop(&mut self) {
        self.0.remove_series();
    }
}

impl KindWatch<'_> {
    /// Ends only if nobody takes the changes.
    async fn run(self, mut served: ServedGroups) -> Option<()> {
        let (group, kind) = self.kind.names();
        loop {
            let is_listed = |groups: &Vec<String>| groups.iter().any(|name| name == group);
            let has_the_group = !is_custom_group(group)
                || served.wait_for(Option::is_some).await.ok()?.iter().any(is_listed);
            let resource = match *self.kind {
                _ if !has_the_group => Ok(None),
                SnapshotKind::Known(known) => discovery::resource_of(self.client, known).await,
                _ => discovery::resource_named(self.client, group, kind, &self.plural).await,
            };
            match resource {
                Ok(Some(resource)) => self.pass_on(&resource).await?,
                Ok(None) => {}
                Err(error) => {
                    self.announce(String::new()).await?.0.report_and_wait(&error).await;
                    continue;
                }
            }
            self.changes.send(Change::Unserved(self.kind.clone())).await.ok()?;
            served.changed().await.ok()?;
        }
    }

    async fn announce(&self, api_version: String) -> Option<Exported> {
        let name = match &*self.kind {
            // The taints have a watch of their own, which a slow audit cannot hold up.
            SnapshotKind::Known(ObjectKind::Node) => "audited-nodes".into(),
            SnapshotKind::Custom { group, .. } => format!("{}.{group}", self.plural),
            _ => self.plural.clone(),
        };
        let status = Exported(WatchStatus::new(&name).retrying_after(RETRY_AFTER));
        self.changes
            .send(Change::Watching(self.kind.clone(), status.0.clone(), api_version))
            .await
            .ok()?;
        Some(status)
    }

    /// Until the cluster stops serving this version.
    async fn pass_on(&self, resource: &ApiResource) -> Option<()> {
        let status = self.announce(resource.api_version.clone()).await?;
        let field_selector = (*self.kind == SnapshotKind::Known(ObjectKind::Pod))
            .then(|| UNFINISHED_PODS.to_owned());
        let scope = |client| Api::all_with(client, resource);
        let mut events = pin!(status.0.events(
            self.client.clone(),
            scope,
            Config { field_selector, ..Config::default() }
        ));
        while let Some(event) = events.next().await {
            self.changes.send(Change::Object(self.kind.clone(), event)).await.ok()?;
        }
        Some(())
    }
}

/// An object as the API server sent it.
#[derive(Clone, Debug)]
pub struct WatchedObject {
    /// Only its name, namespace, uid and resourceVersion.
    pub metadata: Box<ObjectMeta>,
    pub json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for WatchedObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { name, namespace, uid, resource_version } =
            peek(json.get().as_bytes(), "metadata").map_err(D::Error::custom)?;
        Ok(Self {
            metadata: Box::new(ObjectMeta {
                name,
                namespace,
                uid,
                resource_version,
                ..ObjectMeta::default()
            }),
            json,
        })
    }
}

crate::cache::impl_dynamic_resource!([] WatchedObject, metadata);
