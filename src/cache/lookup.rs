//! Reads single objects from the API server, for a review that has got ahead of the watches.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::GetParams;
use kube::core::Request;
use kube::{Client, Resource};
use tokio::sync::Semaphore;
use tokio::time::{Duration, Instant, timeout_at};

use super::ClusterCache;
use super::kinds::{NamespaceSpec, WatchedKind};
use crate::admission::{Lookup, ObjectStore};
use crate::api::{
    NodeSpec, ObjectName, PartialObject, ResourceClaimSpec, ResourceClaimTemplateSpec,
    RuntimeClassScheduling, names,
};
use crate::metrics::METRICS;

/// For all the look-ups of one review, so that it answers well within the API server's timeout.
const MAX_TIME: Duration = Duration::from_secs(2);
/// A real pod names one node and a few claims.
const MAX_PER_REVIEW: usize = 32;
/// Keeps a flood of pods that name missing objects from becoming a flood on the API server.
static IN_FLIGHT: Semaphore = Semaphore::const_new(64);

/// The look-ups of one review.
#[derive(Default)]
pub struct Lookups {
    pub found: ObjectStore,
    pub tried: BTreeSet<Lookup>,
    pub unanswered: BTreeSet<Lookup>,
    deadline: Option<Instant>,
}

/// Stores what was found. It stores nothing if the object does not exist.
type Found = Box<dyn FnOnce(&mut ObjectStore) + Send>;

impl Lookups {
    /// Afterwards each of the facts has been tried, and is found, unanswered, or does not exist.
    pub async fn fetch(
        &mut self,
        client: &Client,
        cache: &ClusterCache,
        lookups: BTreeSet<Lookup>,
    ) {
        let mut wanted: Vec<_> = lookups.difference(&self.tried).cloned().collect();
        let budget = MAX_PER_REVIEW.saturating_sub(self.tried.len()).min(wanted.len());
        self.tried.extend(lookups);
        self.unanswered.extend(wanted.split_off(budget));

        let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + MAX_TIME);
        let replies = join_all(
            wanted.iter().map(|lookup| timeout_at(deadline, fetch(client, cache, lookup))),
        )
        .await;
        for (lookup, reply) in wanted.into_iter().zip(replies) {
            let reply = reply.map_err(anyhow::Error::from).flatten();
            METRICS
                .lookups
                .get_or_create(&[("outcome", if reply.is_ok() { "answered" } else { "failed" })])
                .inc();
            match reply {
                Ok(store) => store(&mut self.found),
                Err(error) => {
                    tracing::warn!(fact = %lookup, error = format!("{error:#}"), "look-up failed");
                    self.unanswered.insert(lookup);
                }
            }
        }
    }
}

async fn fetch(client: &Client, cache: &ClusterCache, lookup: &Lookup) -> Result<Found> {
    match lookup {
        Lookup::AllNodes => {
            cache.synced().await;
            Ok(Box::new(|_| ()))
        }
        Lookup::Node(name) => partial::<NodeSpec>(client, name).await,
        Lookup::Namespace(name) => partial::<NamespaceSpec>(client, name).await,
        Lookup::RuntimeClass(name) => partial::<RuntimeClassScheduling>(client, name).await,
        Lookup::Claim(name) => partial::<ResourceClaimSpec>(client, name).await,
        Lookup::ClaimTemplate(name) => partial::<ResourceClaimTemplateSpec>(client, name).await,
        Lookup::Pod(name) => {
            let entry = json::<Pod>(client, name).await?.map(|json| (name.clone(), json));
            Ok(Box::new(|store| store.pods.extend(entry)))
        }
    }
}

async fn partial<K: WatchedKind>(client: &Client, name: &ObjectName) -> Result<Found> {
    let json = json::<K::Full>(client, name).await?;
    let object: Option<PartialObject<K>> = json.as_deref().map(serde_json::from_str).transpose()?;
    Ok(Box::new(|store| object.into_iter().for_each(|object| K::insert(object, store))))
}

async fn json<R: Resource<DynamicType = ()>>(
    client: &Client,
    object: &ObjectName,
) -> Result<Option<String>> {
    // A mutator sees names before the API server has checked them, and these go into a URL.
    if !object.namespace.iter().chain([&object.name]).all(|name| names::is_dns_subdomain(name)) {
        return Ok(None);
    }
    let request = Request::new(R::url_path(&(), object.namespace.as_deref()))
        .get(&object.name, &GetParams::default())?;
    let _turn = IN_FLIGHT.acquire().await?;
    match client.request_text(request).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        reply => Ok(Some(reply?)),
    }
}
