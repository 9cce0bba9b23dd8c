//! Keeps the two webhook configurations. One that is deleted stays so: that is the off switch.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use itertools::Itertools;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource, ResourceExt};
use serde::{Deserialize, Serialize};

use super::entries::{self, Entry};
use super::ownership::{self, Writer};
use super::secret::SharedSecret;
use super::{Webhooks, as_poolguard, has_won};
use crate::admission::match_conditions::MatchConditions;
use crate::cache::{ObjectWatch, Revision};
use crate::server::tls::KeyPair;

/// A later binary that has ignored a new policy for this long is gone, as after a rollback.
const SUCCESSION: Duration = Duration::from_secs(30);

pub struct Registration {
    webhooks: Webhooks,
    config_maps: Api<ConfigMap>,
    /// The mutating one first, so that no pod is validated against a route that it did not get.
    configurations: [Configuration; 2],
}

struct Configuration {
    watched: ObjectWatch<DynamicObject>,
    behind_since: Option<Instant>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Contents {
    #[serde(default)]
    webhooks: Vec<Entry>,
}

impl Registration {
    pub fn watch(client: Client, namespace: &str, webhooks: Webhooks) -> Self {
        let configurations = [
            Configuration::watch::<MutatingWebhookConfiguration>(client.clone(), &webhooks.name),
            Configuration::watch::<ValidatingWebhookConfiguration>(client.clone(), &webhooks.name),
        ];
        Self { webhooks, config_maps: Api::namespaced(client, namespace), configurations }
    }

    /// Writes what is due, and says whether there was nothing. With no Secret, `caBundle` is
    /// someone else's.
    pub async fn keep(
        &mut self,
        conditions: &MatchConditions,
        revision: &Revision,
        secret: Option<&SharedSecret>,
    ) -> Result<bool> {
        let mut is_current = true;
        for configuration in &mut self.configurations {
            let Some(live) = configuration.watched.latest().await else { continue };
            let mut wanted = live.clone();
            let mut contents = Contents::deserialize(&live.data)?;
            secret.inspect(|secret| entries::trust(&mut contents.webhooks, secret.bundle()));
            let may_write = match configuration.writer(&live, revision) {
                Writer::NoNewer => true,
                Writer::Newer | Writer::NewerButBehind => false,
                Writer::OfAnotherConfigMap => {
                    let map = self.config_maps.get_opt(&self.webhooks.policy_config_map).await?;
                    map.and_then(|map| map.uid()).as_ref() == Some(&revision.uid)
                }
            };
            if may_write {
                entries::activate(&mut contents.webhooks, conditions, &self.webhooks);
                ownership::sign(wanted.annotations_mut(), revision);
            }
            if contents == Contents::deserialize(&live.data)? && wanted.metadata == live.metadata {
                continue;
            }
            is_current = false;
            if let Some(secret) = secret
                && !secret.is_bundle_current().await?
            {
                break;
            }
            wanted.data = serde_json::to_value(contents)?;
            configuration.replace(&wanted).await?;
        }
        Ok(is_current)
    }

    /// Whether the API server would accept the pair. `None` if a configuration does not exist and
    /// nothing else speaks against it.
    pub async fn trusts(&mut self, pair: &KeyPair, host: &str) -> Option<bool> {
        let mut answer = Some(true);
        for configuration in &mut self.configurations {
            let Some(live) = configuration.watched.latest().await else {
                answer = None;
                continue;
            };
            let entries = Contents::deserialize(&live.data)
                .map(|contents| contents.webhooks)
                .unwrap_or_default();
            let mut bundles = entries.iter().filter_map(Entry::ca_bundle).unique();
            if !bundles.all(|bundle| pair.is_trusted_by(bundle, host, SystemTime::now())) {
                return Some(false);
            }
        }
        answer
    }

    pub async fn changed(&mut self) {
        let [mutating, validating] = &mut self.configurations;
        tokio::select! {
            () = mutating.watched.changed() => {}
            () = validating.watched.changed() => {}
        }
    }
}

impl Configuration {
    fn watch<K: Resource<DynamicType = ()> + k8s_openapi::Resource>(
        client: Client,
        name: &str,
    ) -> Self {
        let api = Api::all_with(client, &ApiResource::erase::<K>(&()));
        Self { watched: ObjectWatch::start(api, K::URL_PATH_SEGMENT, name), behind_since: None }
    }

    fn writer(&mut self, live: &DynamicObject, revision: &Revision) -> Writer {
        let writer = ownership::writer(live.annotations(), revision);
        self.behind_since = (writer == Writer::NewerButBehind)
            .then(|| self.behind_since.unwrap_or_else(Instant::now));
        if self.behind_since.is_some_and(|since| since.elapsed() > SUCCESSION) {
            Writer::NoNewer
        } else {
            writer
        }
    }

    async fn replace(&self, wanted: &DynamicObject) -> Result<()> {
        let ObjectWatch { api, name, .. } = &self.watched;
        let written = api.replace(name, &as_poolguard(), wanted).await;
        if has_won(written).with_context(|| format!("cannot write {}", api.resource_url()))? {
            tracing::info!(resource = api.resource_url(), "wrote the webhook configuration");
        }
        Ok(())
    }
}
