//! Keeps the cache in step with the API server.

use std::pin::pin;
use std::sync::Arc;

use futures::future::join_all;
use futures::{Stream, StreamExt};
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Client};
use tokio::sync::SetOnce;
use tokio::time::{Duration, sleep};

use super::ClusterCache;
use super::kinds::{NamespaceSpec, WatchedKind};
use super::watch_status::WatchStatus;
use crate::admission::{NodeIndex, ObjectStore};
use crate::api::{
    NodeSpec, PartialObject, ResourceClaimSpec, ResourceClaimTemplateSpec, RuntimeClassScheduling,
};

/// A node is tens of kilobytes on the wire, and a page is held whole while it is parsed.
const PAGE_SIZE: u32 = 100;
/// How often to see whether a cluster has begun to serve a kind.
const RETRY_UNSERVED_AFTER: Duration = Duration::from_secs(60);

/// Watches every kind that verdicts read, and marks the cache synced once each has been listed.
pub async fn watch_all_kinds(client: Client, cache: Arc<ClusterCache>) {
    let listed: [SetOnce<()>; 5] = Default::default();
    let [nodes, namespaces, runtime_classes, claims, claim_templates] = &listed;
    let mark_synced = async {
        join_all(listed.iter().map(SetOnce::wait)).await;
        cache.synced.set(()).ok();
    };
    tokio::join!(
        watch_kind::<NodeSpec>(&client, &cache, nodes),
        watch_kind::<NamespaceSpec>(&client, &cache, namespaces),
        watch_kind::<RuntimeClassScheduling>(&client, &cache, runtime_classes),
        watch_kind::<ResourceClaimSpec>(&client, &cache, claims),
        watch_kind::<ResourceClaimTemplateSpec>(&client, &cache, claim_templates),
        mark_synced,
    );
}

/// Lists and then watches every object of one kind.
pub fn events_of<K: WatchedKind>(
    client: Client,
) -> impl Stream<Item = Result<Event<PartialObject<K>>, Error>> {
    watcher(Api::all(client), Config::default().page_size(PAGE_SIZE))
}

/// Applies one kind's events to the cache, and sets `listed` after its first listing.
async fn watch_kind<K: WatchedKind>(client: &Client, cache: &ClusterCache, listed: &SetOnce<()>) {
    let mut events = pin!(events_of::<K>(client.clone()));
    let watch_status = WatchStatus::new(<K::Full as k8s_openapi::Resource>::URL_PATH_SEGMENT);
    let mark_listed = || {
        watch_status.report_listed();
        listed.set(()).ok();
    };
    // A listing is collected here, so that reviews never see half of one.
    let mut listing = ObjectStore::default();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(object)) => K::insert(object, &mut cache.state.write().store),
            Ok(Event::Delete(object)) => {
                K::remove(&object.metadata.name(), &mut cache.state.write().store)
            }
            Ok(Event::Init) => {
                let node_index = Some(NodeIndex::new(cache.state.read().policy.clone()));
                listing = ObjectStore { node_index, ..ObjectStore::default() };
            }
            Ok(Event::InitApply(object)) => K::insert(object, &mut listing),
            Ok(Event::InitDone) => {
                swap_in_listing::<K>(std::mem::take(&mut listing), cache);
                mark_listed();
            }
            // A cluster that does not serve a kind, such as claims, has no objects of it.
            Err(Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
                mark_listed();
                sleep(RETRY_UNSERVED_AFTER).await;
            }
            Err(error) => watch_status.report_and_wait(&error).await,
        }
    }
}

/// Replaces the cached objects of one kind with those of a complete listing.
fn swap_in_listing<K: WatchedKind>(mut listing: ObjectStore, cache: &ClusterCache) {
    let mut state = cache.state.write();
    // The policy may have changed since the listing began.
    listing.node_index =
        listing.node_index.map(|nodes| nodes.reindexed(&state.policy).unwrap_or(nodes));
    K::swap_all(&mut listing, &mut state.store);
}
