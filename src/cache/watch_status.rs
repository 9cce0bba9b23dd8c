//! Runs a watch so that silence is noticed, and knows how old its objects may be.
//!
//! A watch on objects that do not change looks just like one whose connection has died. So the API
//! server is asked to end each watch after a short time, and each answer to the next shows that
//! nothing has been missed. A connection that stays silent for longer than that is dropped.

use std::fmt::Debug;
use std::sync::Arc;

use futures::{Stream, StreamExt, future};
use kube::client::Body;
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::time::{Duration, sleep};

use super::api_clock;
use crate::metrics::{Age, METRICS, Moment, OwnedLabel};

const WATCH_SECONDS: u32 = 20;
/// For the client's connections. It covers lists and look-ups too.
pub const READ_TIMEOUT: Duration = Duration::from_secs(23);
/// No backoff: verdicts go stale while a watch waits, and a few watches are little load.
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// Leaves time to drop one dead connection and start another watch.
const STALE_AFTER: Duration = Duration::from_secs(28);
/// A node is tens of kilobytes on the wire, and a page is held whole while it is parsed.
const PAGE_SIZE: u32 = 100;

/// The state of one resource's watch, which is also exported as metrics.
#[derive(Clone)]
pub struct WatchStatus {
    label: OwnedLabel,
    retry_after: Duration,
    failure: Arc<Mutex<Option<String>>>,
    /// Since the objects were last known to be up to date.
    age: Age,
    /// That moment before the current watch began. A watch is answered first and may fail after.
    before_this_watch: Arc<Mutex<Moment>>,
}

impl WatchStatus {
    /// Creates the resource's series, so that they are exported from the start.
    pub fn new(resource: &str) -> Self {
        let label = [("resource", resource.to_owned())];
        METRICS.watch_synced.get_or_create(&label).set(0);
        METRICS.watch_errors.get_or_create(&label).inc_by(0);
        let age = METRICS.watch_age.get_or_create(&label).clone();
        Self {
            label,
            retry_after: RETRY_AFTER,
            failure: Arc::default(),
            age,
            before_this_watch: Arc::default(),
        }
    }

    /// For a watch that no verdict waits for.
    pub fn retrying_after(self, retry_after: Duration) -> Self {
        Self { retry_after, ..self }
    }

    pub fn remove_series(&self) {
        METRICS.watch_synced.remove(&self.label);
        METRICS.watch_errors.remove(&self.label);
        METRICS.watch_age.remove(&self.label);
    }

    pub fn resource(&self) -> &str {
        &self.label[0].1
    }

    /// The latest error since any object was received.
    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    /// Whether the objects have never been listed, or may have changed unseen.
    pub fn is_stale(&self) -> bool {
        self.age.elapsed().is_none_or(|age| age > STALE_AFTER)
    }

    /// Records that the objects are up to date now.
    pub fn confirm(&self) {
        METRICS.watch_synced.get_or_create(&self.label).set(1);
        *self.failure.lock() = None;
        *self.before_this_watch.lock() = Moment::now();
        self.age.count_from(Moment::now());
    }

    /// Lists and watches through the `Api` that `scope` makes, and retries what fails. Ends only if
    /// the cluster does not serve the resource.
    pub fn events<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static>(
        &self,
        client: Client,
        scope: impl FnOnce(Client) -> Api<K>,
        config: Config,
    ) -> impl Stream<Item = Event<K>> {
        let is_served = |event: &Result<Event<K>, Error>| {
            future::ready(!matches!(
                event,
                Err(Error::InitialListFailed(kube::Error::Api(status)) | Error::WatchStartFailed(kube::Error::Api(status)))
                    if status.code == 404
            ))
        };
        let events = watcher(
            scope(self.observed(client)),
            config.timeout(WATCH_SECONDS).page_size(PAGE_SIZE),
        );
        events.take_while(is_served).filter_map(move |event| self.report(event))
    }

    /// Counts and logs a failure, and returns when it is time to retry.
    pub async fn report_and_wait(&self, error: &(dyn std::error::Error + Sync + 'static)) {
        let error = cause_of(error);
        *self.failure.lock() = Some(error.clone());
        METRICS.watch_errors.get_or_create(&self.label).inc();
        tracing::warn!(resource = self.resource(), %error, "watch failed, retrying");
        sleep(self.retry_after).await;
    }

    async fn report<K>(&self, event: Result<Event<K>, Error>) -> Option<Event<K>> {
        match &event {
            Ok(Event::Init | Event::InitApply(_)) => {}
            Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_)) => self.confirm(),
            Err(error) => {
                if let Error::WatchError(status) = error {
                    self.age.count_from(*self.before_this_watch.lock());
                    // An expired resourceVersion is routine, and the watcher lists again at once.
                    if status.code == 410 {
                        return None;
                    }
                }
                self.report_and_wait(error).await;
            }
        }
        event.ok()
    }

    /// A client that notes each watch that is answered, which the watcher itself does not report.
    fn observed(&self, client: Client) -> Client {
        let status = self.clone();
        let send = move |request: axum::http::Request<Body>| {
            let (client, status) = (client.clone(), status.clone());
            async move {
                let is_watch =
                    request.uri().query().is_some_and(|query| query.contains("watch=true"));
                let response = client.send(request).await?;
                api_clock::observe(response.headers());
                if is_watch && response.status().is_success() {
                    *status.before_this_watch.lock() = status.age.count_from(Moment::now());
                }
                Ok::<_, kube::Error>(response)
            }
        };
        Client::new(tower::service_fn(send), "")
    }
}

/// The API server's own message, if it gave one.
fn cause_of(error: &(dyn std::error::Error + 'static)) -> String {
    let message = anyhow::Chain::new(error).find_map(|cause| match cause.downcast_ref()? {
        kube::Error::Api(status) => Some(status.message.clone()),
        _ => None,
    });
    message.unwrap_or_else(|| error.to_string())
}
