//! Finds poolguard in a live cluster: its webhook configuration names its namespace, which holds its ConfigMap.

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use crate::snapshot::answer_to;

/// That of the webhook configuration and of the ConfigMap, and by default of the namespace.
pub const INSTALLED_NAME: &str = "poolguard";

pub struct Installation {
    pub namespace: String,
    /// Whether the webhook configuration exists. `None` if that could not be read.
    pub is_switched_on: Option<bool>,
    pub config_map: Result<Option<ConfigMap>>,
}

pub async fn find(client: &Client, namespace: Option<&str>) -> Installation {
    let configurations = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    let configuration = answer_to(configurations.get_opt(INSTALLED_NAME)).await.ok();
    let entries = configuration
        .iter()
        .flatten()
        .flat_map(|configuration| configuration.webhooks.iter().flatten());
    let mut called =
        entries.filter_map(|entry| Some(&*entry.client_config.service.as_ref()?.namespace));
    let namespace = namespace.or_else(|| called.next()).unwrap_or(INSTALLED_NAME).to_owned();
    Installation {
        is_switched_on: configuration.as_ref().map(Option::is_some),
        config_map: answer_to(Api::namespaced(client.clone(), &namespace).get_opt(INSTALLED_NAME))
            .await,
        namespace,
    }
}
