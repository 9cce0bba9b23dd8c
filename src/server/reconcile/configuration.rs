//! Reconciles one webhook configuration, mutating or validating.

use std::time::Instant;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource, ResourceExt};
use serde::{Deserialize, Serialize};

use super::entries::{self, ShippedEntry, WebhookEntry};
use super::ownership::{self, LastWriter, NewerBinaryProbe};
use super::secret::CertSecret;
use super::{Webhooks, post_params, won_race};
use crate::admission::match_conditions::MatchConditions;
use crate::cache::{ObjectWatch, PolicyRevision};
use crate::server::version;

pub struct WatchedConfiguration {
    watch: ObjectWatch<DynamicObject>,
    /// The entries that the manifests put in it.
    shipped: &'static [ShippedEntry],
    contest: NewerBinaryProbe,
}

/// What every configuration is brought into line with.
pub struct DesiredConfiguration<'a> {
    pub conditions: &'a MatchConditions,
    pub revision: &'a PolicyRevision,
    pub secret: Option<&'a CertSecret>,
    pub webhooks: &'a Webhooks,
    pub config_maps: &'a Api<ConfigMap>,
    /// A shipped entry, whose Service and selector a missing one is given.
    pub model: Option<&'a WebhookEntry>,
}

/// Whether the API server should call a configuration's entries.
pub enum EntryActivation {
    /// It should, for as long as this owner exists.
    Active(Option<OwnerReference>),
    Cleared,
}

/// How a configuration was found. Ordered from the best.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConfigurationState {
    InSync,
    /// It is not what this replica wants, for this reason, and the replica cannot mend that.
    OutOfSync(String),
    Written,
}

/// A webhook configuration of either kind, without its metadata.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct ConfigurationBody {
    #[serde(default)]
    webhooks: Vec<WebhookEntry>,
}

impl WatchedConfiguration {
    /// `label` names the watch in logs and metrics.
    pub fn watch<K: Resource<DynamicType = ()>>(
        client: Client,
        name: &str,
        label: &'static str,
        shipped: &'static [ShippedEntry],
    ) -> Self {
        let resource = ApiResource::erase::<K>(&());
        let watch =
            ObjectWatch::start(client, move |client| Api::all_with(client, &resource), label, name);
        Self { watch, shipped, contest: NewerBinaryProbe::default() }
    }

    pub async fn latest(&mut self) -> Option<DynamicObject> {
        self.watch.latest().await
    }

    pub async fn changed(&mut self) {
        self.watch.changed().await;
    }

    /// Writes the configuration if it is out of date. Where a newer replica has written the rules,
    /// only `caBundle` is kept.
    pub async fn reconcile(
        &mut self,
        desired: &DesiredConfiguration<'_>,
        rules: EntryActivation,
    ) -> Result<ConfigurationState> {
        let path = format!("{}/{}", self.watch.api.resource_url(), self.watch.name);
        let out_of_sync = |why: &str| ConfigurationState::OutOfSync(format!("{path} {why}"));
        let Some(live) = self.latest().await else { return Ok(out_of_sync("does not exist")) };
        let live_body = ConfigurationBody::deserialize(&live.data)?;
        let (mut object, mut body) = (live.clone(), live_body.clone());
        desired
            .secret
            .inspect(|secret| entries::set_ca_bundle(&mut body.webhooks, secret.ca_bundle()));

        let mut ours = body.clone();
        // Another release's manifests may have other entries, so only this one's are put back.
        let model = desired.model.filter(|_| is_of_this_release(&live));
        let missing = entries::restore_missing(&mut ours.webhooks, self.shipped, model);
        match &rules {
            EntryActivation::Active(_) => {
                entries::set_rules(&mut ours.webhooks, desired.conditions, desired.webhooks)
            }
            EntryActivation::Cleared => entries::clear_rules(&mut ours.webhooks),
        }
        let state = if self.may_write_rules(&mut object, ours != body, desired).await? {
            body = ours;
            ownership::record_writer(object.annotations_mut(), desired.revision);
            if let EntryActivation::Active(Some(owner)) = rules {
                object.owner_references_mut().retain(|other| other.kind != owner.kind);
                object.owner_references_mut().push(owner);
            }
            let missing = missing
                .map(|name| format!("lacks the entry {name}. Apply this release's manifests"));
            let fault = missing.or_else(|| entries::first_weakened(&body.webhooks));
            fault.map_or(ConfigurationState::InSync, |why| out_of_sync(&why))
        } else if ours == body {
            ConfigurationState::InSync
        } else {
            out_of_sync("has the rules of a newer replica")
        };
        if body == live_body && object.metadata == live.metadata {
            return Ok(state);
        }
        if let Some(secret) = desired.secret
            && !secret.is_ca_bundle_current().await?
        {
            return Ok(ConfigurationState::Written);
        }
        object.data = serde_json::to_value(body)?;
        let written = self.watch.api.replace(&self.watch.name, &post_params(), &object).await;
        if won_race(written).with_context(|| format!("cannot write {path}"))? {
            tracing::info!(resource = path, "wrote the webhook configuration");
        }
        Ok(ConfigurationState::Written)
    }

    pub async fn release_claim(&mut self) -> Result<()> {
        if let Some(mut live) = self.latest().await
            && !is_of_this_release(&live)
            && ownership::release(live.annotations_mut())
        {
            won_race(self.watch.api.replace(&self.watch.name, &post_params(), &live).await)?;
        }
        Ok(())
    }

    /// Whether no newer replica has a claim on the rules. A later binary's claim is contested in
    /// `object` if its rules differ from this one's.
    async fn may_write_rules(
        &mut self,
        object: &mut DynamicObject,
        rules_differ: bool,
        desired: &DesiredConfiguration<'_>,
    ) -> Result<bool> {
        let DesiredConfiguration { revision, webhooks, config_maps, .. } = desired;
        let config_map = async || config_maps.get_opt(&webhooks.policy_config_map).await;
        let last_writer = ownership::last_writer(object.annotations(), revision);
        if last_writer != LastWriter::NewerBinary {
            self.contest = NewerBinaryProbe::default();
        }
        Ok(match last_writer {
            LastWriter::SameOrOlder => true,
            LastWriter::NewerBinary => {
                rules_differ && self.contest.has_expired(object.annotations_mut(), Instant::now())
            }
            // No replica can have read a revision that the ConfigMap has yet to reach.
            LastWriter::NewerPolicy(claimed) => {
                let live = config_map()
                    .await?
                    .and_then(|config_map| config_map.resource_version()?.parse::<u64>().ok());
                live.is_some_and(|live| live < claimed)
            }
            // The ConfigMap was recreated. The replica that has read the live one writes.
            LastWriter::DifferentConfigMap => {
                config_map().await?.and_then(|config_map| config_map.uid()).as_ref()
                    == Some(&revision.uid)
            }
        })
    }
}

/// Whether it comes from the manifests that were released with this binary.
pub fn is_of_this_release(configuration: &DynamicObject) -> bool {
    configuration.labels().get(version::LABEL).is_some_and(|label| label == version::CURRENT)
}

/// Empty if they cannot be read.
pub fn entries_of(configuration: &DynamicObject) -> Vec<WebhookEntry> {
    ConfigurationBody::deserialize(&configuration.data).unwrap_or_default().webhooks
}
