//! Follows one named object.

use std::fmt::Debug;
use std::pin::pin;

use futures::StreamExt;
use kube::runtime::watcher::watch_object;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::watch::Health;

/// The latest state of an object.
pub struct ObjectWatch<K> {
    pub api: Api<K>,
    pub name: String,
    /// `None` until the first listing.
    state: watch::Receiver<Option<Option<K>>>,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static> ObjectWatch<K> {
    /// `resource` names it in logs and metrics.
    pub fn start(api: Api<K>, resource: &'static str, name: &str) -> Self {
        let (sender, state) = watch::channel(None);
        let events = watch_object(api.clone(), name);
        tokio::spawn(async move {
            let (mut events, health) = (pin!(events), Health::of(resource));
            while let Some(event) = events.next().await {
                match event {
                    Ok(object) => {
                        health.listed();
                        sender.send_replace(Some(object));
                    }
                    Err(error) => health.failed(&error).await,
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
