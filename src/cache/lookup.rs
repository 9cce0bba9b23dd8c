//! Reads single objects from the API server, for a review that names one which the watches have
//! not delivered.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::join_all;
use kube::api::GetParams;
use kube::core::{ApiResource, DynamicObject, Request};
use kube::{Client, Resource};
use tokio::sync::Semaphore;
use tokio::time::{Duration, Instant, timeout_at};

use super::kinds::{NamespaceSpec, WatchedKind};
use super::{ClusterCache, discovery};
use crate::admission::{Lookup, ObjectStore};
use crate::api::{
    NodeSpec, ObjectKind, ObjectName, PartialObject, ResourceClaimSpec, ResourceClaimTemplateSpec,
    RuntimeClassScheduling, names,
};
use crate::metrics::METRICS;

/// A real pod names one node and a few claims.
const MAX_PER_REVIEW: usize = 32;
/// Keeps a flood of pods that name missing objects from becoming a flood on the API server.
static IN_FLIGHT: Semaphore = Semaphore::const_new(64);

/// The look-ups of one review.
#[derive(Default)]
pub struct ReviewLookups {
    pub found: ObjectStore,
    /// Every look-up so far, whatever came of it.
    pub tried: BTreeSet<Lookup>,
    /// Those that failed or were over a limit, so that it is unknown whether the object exists.
    pub unanswered: BTreeSet<Lookup>,
    deadline: Option<Instant>,
}

/// Puts a look-up's result in a store. Does nothing if the object does not exist.
type StoreUpdate = Box<dyn FnOnce(&mut ObjectStore) + Send>;

impl ReviewLookups {
    /// Makes those of the look-ups that have not been tried, concurrently. Afterwards each object is
    /// in `found`, is in `unanswered`, or does not exist.
    pub async fn fetch(
        &mut self,
        client: &Client,
        cache: &ClusterCache,
        lookups: BTreeSet<Lookup>,
        total_time: Duration,
    ) {
        let mut untried: Vec<_> = lookups.difference(&self.tried).cloned().collect();
        let budget = MAX_PER_REVIEW.saturating_sub(self.tried.len()).min(untried.len());
        self.tried.extend(lookups);
        self.unanswered.extend(untried.split_off(budget));

        let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + total_time);
        let replies = join_all(
            untried.iter().map(|lookup| timeout_at(deadline, look_up(client, cache, lookup))),
        )
        .await;
        for (lookup, reply) in untried.into_iter().zip(replies) {
            let reply = reply.map_err(anyhow::Error::from).flatten();
            METRICS
                .lookups
                .get_or_create(&[("outcome", if reply.is_ok() { "answered" } else { "failed" })])
                .inc();
            match reply {
                Ok(update) => update(&mut self.found),
                Err(error) => {
                    tracing::warn!(fact = %lookup, error = format!("{error:#}"), "look-up failed");
                    self.unanswered.insert(lookup);
                }
            }
        }
    }
}

async fn look_up(client: &Client, cache: &ClusterCache, lookup: &Lookup) -> Result<StoreUpdate> {
    let known = cache.watched(lookup.kind()).and_then(|watched| watched.resource.lock().clone());
    let get = async |name| get_json(client, lookup.kind(), known, name).await;
    match lookup {
        Lookup::AllNodes | Lookup::AllDeviceClasses => {
            cache.synced().await;
            Ok(Box::new(|_| ()))
        }
        Lookup::Node(name) => insertion::<NodeSpec>(get(name).await?),
        Lookup::Namespace(name) => insertion::<NamespaceSpec>(get(name).await?),
        Lookup::RuntimeClass(name) => insertion::<RuntimeClassScheduling>(get(name).await?),
        Lookup::Claim(name) => insertion::<ResourceClaimSpec>(get(name).await?),
        Lookup::ClaimTemplate(name) => insertion::<ResourceClaimTemplateSpec>(get(name).await?),
        Lookup::Pod(name) => {
            let entry = get(name).await?.map(|json| (name.clone(), json));
            Ok(Box::new(|store| store.pods.extend(entry)))
        }
    }
}

fn insertion<K: WatchedKind>(json: Option<String>) -> Result<StoreUpdate> {
    let object: Option<PartialObject<K>> = json.as_deref().map(serde_json::from_str).transpose()?;
    Ok(Box::new(|store| object.into_iter().for_each(|object| K::insert(object, store))))
}

/// The object's JSON, or `None` if it does not exist. `known` is the version that is being watched.
async fn get_json(
    client: &Client,
    kind: ObjectKind,
    known: Option<ApiResource>,
    object: &ObjectName,
) -> Result<Option<String>> {
    // A mutating webhook sees names before the API server validates them, and these go into a URL.
    if !object.namespace.iter().chain([&object.name]).all(|name| names::is_dns_subdomain(name)) {
        return Ok(None);
    }
    let _permit = IN_FLIGHT.acquire().await?;
    let served = if known.is_some() { known } else { discovery::resource_of(client, kind).await? };
    let Some(resource) = served else { return Ok(None) };
    let path = Request::new(DynamicObject::url_path(&resource, object.namespace.as_deref()));
    let send = async || {
        anyhow::Ok(client.request_text(path.get(&object.name, &GetParams::default())?).await)
    };
    let reply = match send().await? {
        // An idle connection may reach its read timeout just as it is taken up again.
        Err(kube::Error::Service(_) | kube::Error::HyperError(_)) => send().await?,
        reply => reply,
    };
    match reply {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        reply => Ok(Some(reply?)),
    }
}
