//! Reconciles the mutating and the validating webhook configuration. A deleted one is not created
//! again, since deleting them is how an operator turns poolguard off.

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

use super::entries::{self, WebhookEntry};
use super::ownership::{self, LastWriter};
use super::secret::CertSecret;
use super::{Webhooks, post_params, won_race};
use crate::admission::match_conditions::MatchConditions;
use crate::cache::{ObjectWatch, PolicyRevision};
use crate::server::tls::KeyPair;

/// How long a later binary has to write a new policy. After that it is taken to be gone, as after
/// a rollback, and this replica writes in its place.
const TAKEOVER_AFTER: Duration = Duration::from_secs(30);

/// The two webhook configurations that register poolguard with the API server.
pub struct Registration {
    webhooks: Webhooks,
    config_maps: Api<ConfigMap>,
    /// The mutating one first, so that no pod is validated against a route that it did not get.
    configurations: [WatchedConfiguration; 2],
}

/// Whether the `caBundle`s of the webhook configurations accept a certificate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Trusted,
    Untrusted,
    /// A configuration does not exist, and no `caBundle` of the other rejects the certificate.
    ConfigurationMissing,
}

struct WatchedConfiguration {
    watch: ObjectWatch<DynamicObject>,
    /// Since when the last writer has been [`LastWriter::NewerBinaryOlderPolicy`].
    writer_behind_since: Option<Instant>,
}

/// A webhook configuration of either kind, without its metadata.
#[derive(PartialEq, Serialize, Deserialize)]
struct ConfigurationBody {
    #[serde(default)]
    webhooks: Vec<WebhookEntry>,
}

impl Registration {
    pub fn watch(client: Client, namespace: &str, webhooks: Webhooks) -> Self {
        let configurations = [
            WatchedConfiguration::watch::<MutatingWebhookConfiguration>(
                client.clone(),
                &webhooks.name,
            ),
            WatchedConfiguration::watch::<ValidatingWebhookConfiguration>(
                client.clone(),
                &webhooks.name,
            ),
        ];
        Self { webhooks, config_maps: Api::namespaced(client, namespace), configurations }
    }

    /// Updates each configuration that is out of date, and returns whether both were up to date.
    /// Without a `secret`, `caBundle` is left to someone else, such as cert-manager.
    pub async fn reconcile(
        &mut self,
        conditions: &MatchConditions,
        revision: &PolicyRevision,
        secret: Option<&CertSecret>,
    ) -> Result<bool> {
        let mut is_current = true;
        for configuration in &mut self.configurations {
            let Some(live) = configuration.watch.latest().await else { continue };
            let mut desired = live.clone();
            let mut body = ConfigurationBody::deserialize(&live.data)?;
            secret.inspect(|secret| entries::set_ca_bundle(&mut body.webhooks, secret.ca_bundle()));
            let may_write = match configuration.last_writer(&live, revision) {
                LastWriter::SameOrOlder => true,
                LastWriter::Newer | LastWriter::NewerBinaryOlderPolicy => false,
                // The ConfigMap was recreated. The replica that has read the live one writes.
                LastWriter::DifferentConfigMap => {
                    let config_map =
                        self.config_maps.get_opt(&self.webhooks.policy_config_map).await?;
                    config_map.and_then(|config_map| config_map.uid()).as_ref()
                        == Some(&revision.uid)
                }
            };
            if may_write {
                entries::set_rules(&mut body.webhooks, conditions, &self.webhooks);
                ownership::record_writer(desired.annotations_mut(), revision);
            }
            if body == ConfigurationBody::deserialize(&live.data)?
                && desired.metadata == live.metadata
            {
                continue;
            }
            is_current = false;
            if let Some(secret) = secret
                && !secret.is_ca_bundle_current().await?
            {
                break;
            }
            desired.data = serde_json::to_value(body)?;
            configuration.replace(&desired).await?;
        }
        Ok(is_current)
    }

    /// Whether the API server would accept the pair as the certificate of `host`.
    pub async fn trust_in(&mut self, pair: &KeyPair, host: &str) -> Trust {
        let mut trust = Trust::Trusted;
        for configuration in &mut self.configurations {
            let Some(live) = configuration.watch.latest().await else {
                trust = Trust::ConfigurationMissing;
                continue;
            };
            let entries = ConfigurationBody::deserialize(&live.data)
                .map(|body| body.webhooks)
                .unwrap_or_default();
            let mut bundles = entries.iter().filter_map(WebhookEntry::ca_bundle).unique();
            if !bundles.all(|bundle| pair.is_trusted_by(bundle, host, SystemTime::now())) {
                return Trust::Untrusted;
            }
        }
        trust
    }

    pub async fn changed(&mut self) {
        let [mutating, validating] = &mut self.configurations;
        tokio::select! {
            () = mutating.watch.changed() => {}
            () = validating.watch.changed() => {}
        }
    }
}

impl WatchedConfiguration {
    fn watch<K: Resource<DynamicType = ()> + k8s_openapi::Resource>(
        client: Client,
        name: &str,
    ) -> Self {
        let resource = ApiResource::erase::<K>(&());
        Self {
            watch: ObjectWatch::start(
                client,
                move |client| Api::all_with(client, &resource),
                K::URL_PATH_SEGMENT,
                name,
            ),
            writer_behind_since: None,
        }
    }

    /// Who last wrote `live`. A later binary stops counting as newer after `TAKEOVER_AFTER`.
    fn last_writer(&mut self, live: &DynamicObject, revision: &PolicyRevision) -> LastWriter {
        let last_writer = ownership::last_writer(live.annotations(), revision);
        self.writer_behind_since = (last_writer == LastWriter::NewerBinaryOlderPolicy)
            .then(|| self.writer_behind_since.unwrap_or_else(Instant::now));
        if self.writer_behind_since.is_some_and(|since| since.elapsed() > TAKEOVER_AFTER) {
            LastWriter::SameOrOlder
        } else {
            last_writer
        }
    }

    async fn replace(&self, desired: &DynamicObject) -> Result<()> {
        let ObjectWatch { api, name, .. } = &self.watch;
        let written = api.replace(name, &post_params(), desired).await;
        if won_race(written).with_context(|| format!("cannot write {}", api.resource_url()))? {
            tracing::info!(resource = api.resource_url(), "wrote the webhook configuration");
        }
        Ok(())
    }
}
