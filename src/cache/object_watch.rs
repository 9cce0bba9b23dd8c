//! Watches one named object.

use std::fmt::Debug;
use std::pin::pin;

use futures::StreamExt;
use kube::runtime::watcher::watch_object;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::watch_status::WatchStatus;

/// A watch on one object, which holds its latest state.
pub struct ObjectWatch<K> {
    pub api: Api<K>,
    pub name: String,
    /// `None` until the first listing, and then `Some(None)` while the object does not exist.
    state: watch::Receiver<Option<Option<K>>>,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static> ObjectWatch<K> {
    /// Starts the watch. `resource` names it in logs and metrics.
    pub fn start(api: Api<K>, resource: &'static str, name: &str) -> Self {
        let (sender, state) = watch::channel(None);
        let events = watch_object(api.clone(), name);
        tokio::spawn(async move {
            let (mut events, watch_status) = (pin!(events), WatchStatus::new(resource));
            while let Some(event) = events.next().await {
                match event {
                    Ok(object) => {
                        watch_status.report_listed();
                        sender.send_replace(Some(object));
                    }
                    Err(error) => watch_status.report_and_wait(&error).await,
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
