//! Reconciles the webhook configurations. A deleted one is not created again, since deleting them is
//! how an operator turns poolguard off.
//!
//! Mutating configurations run in the order of their names, and one that its match conditions have
//! skipped is not called again. So pods are routed from a further configuration, whose name sorts
//! last. The mutating one with the usual name owns it, so that deleting that one deletes both, and
//! routes only while it is missing, as during a rollback.

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::DynamicObject;
use kube::{Api, Client, ResourceExt};

use super::Webhooks;
use super::configuration::{
    ConfigurationState, DesiredConfiguration, EntryActivation, WatchedConfiguration, entries_of,
    is_of_this_release,
};
use super::entries::{ShippedEntry, WebhookEntry};
use super::secret::CertSecret;
use crate::admission::match_conditions::MatchConditions;
use crate::cache::{PolicyRevision, api_clock};
use crate::server::tls::KeyPair;

/// The webhook configurations that register poolguard with the API server.
pub struct Registration {
    webhooks: Webhooks,
    config_maps: Api<ConfigMap>,
    last_mutating: Option<WatchedConfiguration>,
    mutating: WatchedConfiguration,
    validating: WatchedConfiguration,
}

/// Whether the `caBundle`s of the webhook configurations accept a certificate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Trusted,
    Untrusted,
    /// A configuration does not exist, and no `caBundle` of the others rejects the certificate.
    ConfigurationMissing,
}

impl Registration {
    pub fn watch(client: Client, namespace: &str, webhooks: Webhooks) -> Self {
        let mutating = |name, label| {
            WatchedConfiguration::watch::<MutatingWebhookConfiguration>(
                client.clone(),
                name,
                label,
                ShippedEntry::MUTATING,
            )
        };
        Self {
            last_mutating: webhooks
                .last_name
                .as_deref()
                .map(|name| mutating(name, "lastmutatingwebhookconfiguration")),
            mutating: mutating(&webhooks.name, "mutatingwebhookconfigurations"),
            validating: WatchedConfiguration::watch::<ValidatingWebhookConfiguration>(
                client.clone(),
                &webhooks.name,
                "validatingwebhookconfigurations",
                ShippedEntry::VALIDATING,
            ),
            config_maps: Api::namespaced(client, namespace),
            webhooks,
        }
    }

    /// Updates each configuration that is out of date, and returns the worst state that one was in.
    /// Without a `secret`, `caBundle` is left to someone else, such as cert-manager.
    pub async fn reconcile(
        &mut self,
        conditions: &MatchConditions,
        revision: &PolicyRevision,
        secret: Option<&CertSecret>,
    ) -> Result<ConfigurationState> {
        let (owner, validating) = (self.mutating.latest().await, self.validating.latest().await);
        let model =
            owner.iter().chain(&validating).flat_map(entries_of).find(WebhookEntry::can_be_a_model);
        let Self { webhooks, config_maps, .. } = self;
        let desired = DesiredConfiguration {
            conditions,
            revision,
            secret,
            webhooks,
            config_maps,
            model: model.as_ref(),
        };
        let (mut states, mut rules) = (Vec::new(), EntryActivation::Active(None));
        // Mutation goes first, so that no pod is validated against a route that it did not get.
        if let Some(last) = &mut self.last_mutating {
            let is_routing =
                last.latest().await.iter().flat_map(entries_of).any(|entry| entry.has_rules());
            let last_rules = owner.as_ref().map_or(EntryActivation::Cleared, |owner| {
                EntryActivation::Active(Some(reference_to(owner)))
            });
            states.push(last.reconcile(&desired, last_rules).await?);
            // In a rollback the owner gets its older manifest first, and then the last one is deleted.
            if is_routing && owner.as_ref().is_some_and(is_of_this_release) {
                rules = EntryActivation::Cleared;
            }
        }
        // Routing from here for a moment, before the last one has its rules, would be two needless writes.
        if states.last() != Some(&ConfigurationState::Written)
            || matches!(rules, EntryActivation::Cleared)
        {
            states.push(self.mutating.reconcile(&desired, rules).await?);
        }
        states.push(self.validating.reconcile(&desired, EntryActivation::Active(None)).await?);
        Ok(states.into_iter().max().unwrap_or(ConfigurationState::InSync))
    }

    /// Whether the API server would accept the pair as the certificate of `host`.
    pub async fn trust_in(&mut self, pair: &KeyPair, host: &str) -> Trust {
        let (mutating, validating) = (self.mutating.latest().await, self.validating.latest().await);
        let last = match &mut self.last_mutating {
            Some(last) => last.latest().await,
            None => None,
        };
        let entries = [&last, &mutating, &validating]
            .into_iter()
            .flatten()
            .flat_map(entries_of)
            .collect_vec();
        let mut bundles = entries.iter().filter_map(WebhookEntry::ca_bundle).unique();
        if !bundles.all(|bundle| pair.is_trusted_by(bundle, host, api_clock::now())) {
            Trust::Untrusted
        } else if mutating.is_none() || validating.is_none() {
            Trust::ConfigurationMissing
        } else {
            Trust::Trusted
        }
    }

    /// For a replica that is stopping. If the manifests are another release's, it is probably being
    /// rolled back, and the replicas of that release need not wait for its claim to expire.
    pub async fn release_claims(&mut self) -> Result<()> {
        self.mutating.release_claim().await?;
        self.validating.release_claim().await
    }

    pub async fn changed(&mut self) {
        let last = async {
            self.last_mutating.as_mut()?.changed().await;
            Some(())
        };
        tokio::select! {
            Some(()) = last => {}
            () = self.mutating.changed() => {}
            () = self.validating.changed() => {}
        }
    }
}

fn reference_to(mutating: &DynamicObject) -> OwnerReference {
    OwnerReference {
        api_version: <MutatingWebhookConfiguration as k8s_openapi::Resource>::API_VERSION.into(),
        kind: <MutatingWebhookConfiguration as k8s_openapi::Resource>::KIND.into(),
        name: mutating.name_any(),
        uid: mutating.uid().unwrap_or_default(),
        ..OwnerReference::default()
    }
}
