//! Keeps one Event for each that the audit wants, and deletes it once it is no longer wanted.
//!
//! An Event's name follows from what it is about, so a controller that restarts writes no second one, and can
//! find those whose findings ended while it was down.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::{Duration, Instant, sleep, timeout};

use super::NAME;
use super::audit::Outputs;
use crate::api::cut_to;
use crate::metrics::METRICS;

/// The API server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1_024;
const NAME_PREFIX: &str = "poolguard-finding.";
const PAGE_SIZE: u32 = 500;
/// More than a controller leaves behind. A tenant can write Events in its name.
const MAX_ADOPTED: usize = 10_000;
const PAUSE_AFTER_WRITE: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// By default the API server drops an Event an hour after its last write.
const RENEW_AFTER: Duration = Duration::from_mins(45);

#[derive(Clone)]
pub struct WantedEvent {
    pub id: u64,
    pub regarding: ObjectReference,
    pub reason: &'static str,
    pub note: String,
}

/// An Event that may exist.
struct Written {
    namespace: String,
    /// When to write it again.
    due: Instant,
}

pub fn reference(
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
) -> ObjectReference {
    ObjectReference {
        api_version: Some(api_version.into()),
        kind: Some(kind.into()),
        namespace: namespace.map(str::to_owned),
        name: Some(name.into()),
        ..ObjectReference::default()
    }
}

pub fn fitted_note(note: &str) -> String {
    cut_to(note, MAX_NOTE_BYTES).to_owned()
}

pub async fn write(client: Client, mut outputs: Outputs) {
    let (mut written, mut look_at) = (HashMap::<u64, Written>::new(), Some(Instant::now()));
    loop {
        if outputs.borrow().is_settled && look_at.is_some_and(|moment| moment <= Instant::now()) {
            let result = adopt_earlier(&client, &mut written).await;
            look_at = result.is_err().then(|| Instant::now() + RETRY_AFTER);
            result.unwrap_or_else(|error| tracing::warn!(%error, "cannot list its earlier Events"));
        }
        let wanted = outputs.borrow_and_update().events.clone();
        let (ids, now) =
            (HashSet::<_>::from_iter(wanted.iter().map(|event| event.id)), Instant::now());
        let new = || wanted.iter().find(|event| !written.contains_key(&event.id));
        let due = || {
            wanted.iter().find(|event| written.get(&event.id).is_some_and(|known| known.due <= now))
        };
        let next = new().or_else(due);
        // Deleting comes first, or findings that come and go could pile Events up.
        let gone = written.extract_if(|id, _| !ids.contains(id)).next();
        let result = if let Some((id, Written { namespace, .. })) = gone {
            delete(&Api::namespaced(client.clone(), &namespace), id).await
        } else if let Some(event) = next {
            let namespace = event.regarding.namespace.clone().unwrap_or("default".into());
            let result = create_or_renew(&Api::namespaced(client.clone(), &namespace), event).await;
            written.insert(
                event.id,
                Written {
                    namespace,
                    due: now + if result.is_ok() { RENEW_AFTER } else { RETRY_AFTER },
                },
            );
            result
        } else {
            if let Ok(Err(_closed)) = timeout(RETRY_AFTER, outputs.changed()).await {
                return;
            }
            continue;
        };
        METRICS
            .event_writes
            .get_or_create(&[("outcome", if result.is_ok() { "done" } else { "failed" })])
            .inc();
        let failure = result.err().inspect(|error| tracing::warn!(%error, "cannot write an Event"));
        sleep(if failure.is_some() { PAUSE_AFTER_FAILURE } else { PAUSE_AFTER_WRITE }).await;
    }
}

async fn adopt_earlier(client: &Client, written: &mut HashMap<u64, Written>) -> kube::Result<()> {
    let api = Api::<Event>::all(client.clone());
    let mut own =
        ListParams::default().fields(&format!("reportingController={NAME}")).limit(PAGE_SIZE);
    while written.len() < MAX_ADOPTED {
        let page = api.list_metadata(&own).await?;
        for ObjectMeta { name, namespace, .. } in page.items.into_iter().map(|event| event.metadata)
        {
            let id =
                name.and_then(|name| u64::from_str_radix(name.strip_prefix(NAME_PREFIX)?, 16).ok());
            if let Some((id, namespace)) = id.zip(namespace) {
                written.entry(id).or_insert(Written { namespace, due: Instant::now() });
            }
        }
        own.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if own.continue_token.is_none() {
            break;
        }
    }
    Ok(())
}

fn name_of(id: u64) -> String {
    format!("{NAME_PREFIX}{id:016x}")
}

async fn create_or_renew(api: &Api<Event>, wanted: &WantedEvent) -> kube::Result<()> {
    let (name, now) = (name_of(wanted.id), MicroTime(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() },
        event_time: Some(now.clone()),
        regarding: Some(wanted.regarding.clone()),
        type_: Some("Warning".into()),
        action: Some("Audit".into()),
        reason: Some(wanted.reason.into()),
        note: Some(fitted_note(&wanted.note)),
        reporting_controller: Some(NAME.into()),
        reporting_instance: Some(NAME.into()),
        ..Event::default()
    };
    match api.create(&PostParams::default(), &event).await {
        Err(kube::Error::Api(status)) if status.code == 409 => {
            // Its series is all that may change, and the least count of one is 2.
            let renewal = Patch::Merge(json!({"series": {"count": 2, "lastObservedTime": now}}));
            api.patch_metadata(&name, &PatchParams::default(), &renewal).await.map(drop)
        }
        created => created.map(drop),
    }
}

async fn delete(api: &Api<Event>, id: u64) -> kube::Result<()> {
    match api.delete(&name_of(id), &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        deleted => deleted.map(drop),
    }
}
