//! Keeps the cache in step with the API server.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Resource};
use tokio::sync::SetOnce;

use super::Cluster;
use super::kinds::{ClaimSpec, Kind, NamespaceSpec, NodeSpec, Scheduling, Slim, TemplateSpec};
use crate::admission::{Inventory, Snapshot};

/// A node is tens of kilobytes on the wire, and a page is held whole while it is parsed.
const PAGE_SIZE: u32 = 250;

pub async fn all(cluster: Arc<Cluster>) {
    let listed: [SetOnce<()>; 5] = Default::default();
    let [nodes, namespaces, classes, claims, templates] = &listed;
    let announce = async {
        join_all(listed.iter().map(SetOnce::wait)).await;
        tracing::info!("watches are in sync");
        cluster.synced.set(()).ok();
    };
    tokio::join!(
        one::<NodeSpec>(&cluster, nodes),
        one::<NamespaceSpec>(&cluster, namespaces),
        one::<Scheduling>(&cluster, classes),
        one::<ClaimSpec>(&cluster, claims),
        one::<TemplateSpec>(&cluster, templates),
        announce,
    );
}

async fn one<K: Kind>(cluster: &Cluster, listed: &SetOnce<()>) {
    let api = Api::<Slim<K>>::all(cluster.client.clone());
    let mut events = pin!(watcher(api, Config::default().page_size(PAGE_SIZE)).default_backoff());
    // A listing replaces the cache only once it is whole.
    let mut listing = Snapshot::default();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(object)) => object.store(&mut cluster.cache.write()),
            Ok(Event::Delete(object)) => K::forget(&object.name(), &mut cluster.cache.write()),
            Ok(Event::Init) => {
                listing = Snapshot {
                    inventory: Some(Inventory::new(cluster.policy.clone())),
                    ..Snapshot::default()
                };
            }
            Ok(Event::InitApply(object)) => object.store(&mut listing),
            Ok(Event::InitDone) => {
                K::exchange(&mut listing, &mut cluster.cache.write());
                listing = Snapshot::default();
                listed.set(()).ok();
            }
            // A cluster that does not serve a kind, such as claims, has no objects of it.
            Err(Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
                listed.set(()).ok();
            }
            Err(error) => {
                tracing::warn!(kind = %Slim::<K>::kind(&()), %error, "watch failed, retrying")
            }
        }
    }
}
