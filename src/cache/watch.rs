//! Keeps the cache in step with the API server.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Client};
use tokio::sync::SetOnce;
use tokio::time::{Duration, sleep};

use super::ClusterCache;
use super::kinds::{NamespaceSpec, WatchedKind};
use crate::admission::{NodeIndex, ObjectStore};
use crate::api::{
    NodeSpec, PartialObject, ResourceClaimSpec, ResourceClaimTemplateSpec, RuntimeClassScheduling,
};
use crate::metrics::{Label, METRICS};

/// A node is tens of kilobytes on the wire, and a page is held whole while it is parsed.
const PAGE_SIZE: u32 = 100;
/// Short and fixed: verdicts go stale for as long as a watch waits, and there are only a few.
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// How often to see whether a cluster has begun to serve a kind.
const RETRY_UNSERVED_AFTER: Duration = Duration::from_secs(60);

pub async fn all(client: Client, cache: Arc<ClusterCache>) {
    let listed: [SetOnce<()>; 5] = Default::default();
    let [nodes, namespaces, classes, claims, templates] = &listed;
    let announce = async {
        join_all(listed.iter().map(SetOnce::wait)).await;
        cache.synced.set(()).ok();
    };
    tokio::join!(
        one::<NodeSpec>(&client, &cache, nodes),
        one::<NamespaceSpec>(&client, &cache, namespaces),
        one::<RuntimeClassScheduling>(&client, &cache, classes),
        one::<ResourceClaimSpec>(&client, &cache, claims),
        one::<ResourceClaimTemplateSpec>(&client, &cache, templates),
        announce,
    );
}

async fn one<K: WatchedKind>(client: &Client, cache: &ClusterCache, listed: &SetOnce<()>) {
    let mut events = pin!(watcher(
        Api::<PartialObject<K>>::all(client.clone()),
        Config::default().page_size(PAGE_SIZE)
    ));
    let health = Health::of(<K::Full as k8s_openapi::Resource>::URL_PATH_SEGMENT);
    let mark_listed = || {
        health.listed();
        listed.set(()).ok();
    };
    // A listing replaces the cache only once it is whole.
    let mut listing = ObjectStore::default();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(object)) => K::insert(object, &mut cache.current.write().store),
            Ok(Event::Delete(object)) => {
                K::remove(&object.metadata.name(), &mut cache.current.write().store)
            }
            Ok(Event::Init) => {
                let node_index = Some(NodeIndex::new(cache.current.read().policy.clone()));
                listing = ObjectStore { node_index, ..ObjectStore::default() };
            }
            Ok(Event::InitApply(object)) => K::insert(object, &mut listing),
            Ok(Event::InitDone) => {
                publish::<K>(std::mem::take(&mut listing), cache);
                mark_listed();
            }
            // A cluster that does not serve a kind, such as claims, has no objects of it.
            Err(Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
                mark_listed();
                sleep(RETRY_UNSERVED_AFTER).await;
            }
            Err(error) => health.failed(&error).await,
        }
    }
}

fn publish<K: WatchedKind>(mut listing: ObjectStore, cache: &ClusterCache) {
    let mut current = cache.current.write();
    // The policy may have changed since the listing began.
    listing.node_index =
        listing.node_index.map(|nodes| nodes.reindexed(&current.policy).unwrap_or(nodes));
    K::swap_all(&mut listing, &mut current.store);
}

/// Reports how one watch is doing.
pub(super) struct Health(Label);

impl Health {
    pub fn of(resource: &'static str) -> Self {
        let label = [("resource", resource)];
        METRICS.watch_synced.get_or_create(&label).set(0);
        METRICS.watch_errors.get_or_create(&label).inc_by(0);
        Self(label)
    }

    pub fn listed(&self) {
        METRICS.watch_synced.get_or_create(&self.0).set(1);
    }

    /// Returns when it is time to retry.
    pub async fn failed(&self, error: &Error) {
        // An expired bookmark is routine, and the watcher lists again at once.
        if matches!(error, Error::WatchError(status) if status.code == 410) {
            return;
        }
        let [(_, resource)] = self.0;
        METRICS.watch_errors.get_or_create(&self.0).inc();
        tracing::warn!(resource, %error, "watch failed, retrying");
        sleep(RETRY_AFTER).await;
    }
}
