//! Watches one named object.

use std::fmt::Debug;
use std::pin::pin;

use futures::StreamExt;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::watch_status::WatchStatus;
use crate::critical_tasks;

/// A watch on one object, which holds its latest state.
pub struct ObjectWatch<K> {
    pub api: Api<K>,
    pub name: String,
    /// `None` until the first listing, and then `Some(None)` while the object does not exist.
    state: watch::Receiver<Option<Option<K>>>,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static> ObjectWatch<K> {
    /// Starts the watch, through the `Api` that `scope` makes. `resource` names it in logs and metrics.
    pub fn start(
        client: Client,
        scope: impl Fn(Client) -> Api<K> + Send + 'static,
        resource: &'static str,
        name: &str,
    ) -> Self {
        let (sender, state) = watch::channel(None);
        let (api, config) =
            (scope(client.clone()), Config::default().fields(&format!("metadata.name={name}")));
        critical_tasks::spawn(resource, async move {
            let status = WatchStatus::new(resource);
            let (mut events, mut listed) = (pin!(status.events(client, scope, config)), None);
            while let Some(event) = events.next().await {
                match event {
                    Event::Init => listed = None,
                    Event::InitApply(object) => listed = Some(object),
                    Event::InitDone => drop(sender.send_replace(Some(listed.take()))),
                    Event::Apply(object) => drop(sender.send_replace(Some(Some(object)))),
                    Event::Delete(_) => drop(sender.send_replace(Some(None))),
                }
            }
        });
        Self { api, name: name.to_owned(), state }
    }

    /// The object, or `None` if it does not exist. Waits for the first listing.
    pub async fn latest(&mut self) -> Option<K> {
        self.state.wait_for(Option::is_some).await.ok()?.clone()?
    }

    /// Returns once there is a state that [`Self::latest`] has not returned.
    pub async fn changed(&mut self) {
        if self.state.changed().await.is_err() {
            std::future::pending().await
        }
    }
}
