//! Keeps the cache up to date with a watch on each kind that verdicts read.

use std::pin::pin;

use futures::StreamExt;
use futures::future::join_all;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use tokio::sync::SetOnce;
use tokio::time::{Duration, sleep};

use super::kinds::{NamespaceSpec, WatchedKind};
use super::{ClusterCache, discovery};
use crate::admission::{NodeIndex, ObjectStore};
use crate::api::{
    DeviceClassSpec, NodeSpec, ObjectKind, PartialObject, ResourceClaimSpec,
    ResourceClaimTemplateSpec, RuntimeClassScheduling,
};

/// How often to see whether a cluster has begun to serve a kind. It must be within the time after
/// which a cache counts as stale.
const RETRY_UNSERVED_AFTER: Duration = Duration::from_secs(15);

/// Watches every kind that verdicts read, and marks the cache synced once each has been listed.
pub async fn watch_all_kinds(client: &Client, cache: &ClusterCache) {
    let listed: [SetOnce<()>; ObjectKind::FACTS.len()] = Default::default();
    let [nodes, namespaces, runtime_classes, claims, claim_templates, device_classes] = &listed;
    let mark_synced = async {
        join_all(listed.iter().map(SetOnce::wait)).await;
        cache.synced.set(()).ok();
    };
    tokio::join!(
        watch_kind::<NodeSpec>(client, cache, nodes),
        watch_kind::<NamespaceSpec>(client, cache, namespaces),
        watch_kind::<RuntimeClassScheduling>(client, cache, runtime_classes),
        watch_kind::<ResourceClaimSpec>(client, cache, claims),
        watch_kind::<ResourceClaimTemplateSpec>(client, cache, claim_templates),
        watch_kind::<DeviceClassSpec>(client, cache, device_classes),
        mark_synced,
    );
}

/// Applies one kind's events to the cache, and sets `listed` after its first listing. The version is
/// found anew whenever the cluster stops serving it, as after an upgrade.
async fn watch_kind<K: WatchedKind>(client: &Client, cache: &ClusterCache, listed: &SetOnce<()>) {
    let Some(watched) = cache.watched(K::KIND) else { return };
    loop {
        let resource = match discovery::resource_of(client, K::KIND).await {
            Ok(resource) => resource,
            Err(error) => {
                watched.status.report_and_wait(&error).await;
                continue;
            }
        };
        watched.resource.lock().clone_from(&resource);
        let Some(resource) = resource else {
            swap_in_listing::<K>(ObjectStore::default(), cache);
            watched.status.confirm();
            listed.set(()).ok();
            sleep(RETRY_UNSERVED_AFTER).await;
            continue;
        };
        let scope = |client| Api::<PartialObject<K>>::all_with(client, &resource);
        let mut events = pin!(watched.status.events(client.clone(), scope, Config::default()));
        // A listing is collected here, so that reviews never see half of one.
        let mut listing = ObjectStore::default();
        while let Some(event) = events.next().await {
            match event {
                Event::Apply(object) => cache.update(|state| K::insert(object, &mut state.store)),
                Event::Delete(object) => {
                    cache.update(|state| K::remove(&object.metadata.name(), &mut state.store));
                }
                Event::Init => {
                    let node_index = Some(NodeIndex::new(cache.policy()));
                    listing = ObjectStore { node_index, ..ObjectStore::default() };
                }
                Event::InitApply(object) => K::insert(object, &mut listing),
                Event::InitDone => {
                    swap_in_listing::<K>(std::mem::take(&mut listing), cache);
                    listed.set(()).ok();
                }
            }
        }
        watched
            .status
            .report_and_wait(&std::io::Error::other("its version is no longer served"))
            .await;
    }
}

/// Replaces the cached objects of one kind with those of a complete listing.
fn swap_in_listing<K: WatchedKind>(mut listing: ObjectStore, cache: &ClusterCache) {
    cache.update(|state| {
        // The policy may have changed since the listing began.
        listing.node_index =
            listing.node_index.map(|nodes| nodes.reindexed(&state.policy).unwrap_or(nodes));
        K::swap_all(&mut listing, &mut state.store);
    });
}
