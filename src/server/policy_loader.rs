//! Where the policy comes from, and how a change reaches the running server.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};

use super::http::webhook::Endpoint;
use super::policy_files::{parse_config_map, read_paths};
use super::polled_files::PolledFiles;
use crate::admission::Outcome;
use crate::cache::{ClusterCache, ObjectWatch, PolicyRevision};
use crate::metrics::{DecisionLabels, METRICS};
use crate::policy::{Policy, PolicyFile};

/// Where to read the policy.
pub enum PolicyLocation {
    BuiltIn,
    /// Files and folders.
    Paths(Vec<PathBuf>),
    ConfigMap {
        client: Client,
        namespace: String,
        name: String,
    },
}

/// A policy, with its revision if it came from a ConfigMap.
type LoadedPolicy = (Policy, Option<PolicyRevision>);

/// Reads the first policy, and each later version of it.
pub struct PolicyLoader {
    updates: PolicyUpdates,
    /// The policy that was read at start-up, until it is taken.
    initial: Option<LoadedPolicy>,
    own_namespace: Option<String>,
}

/// Where later versions of the policy come from.
enum PolicyUpdates {
    Never,
    Files(PolledFiles<Vec<PolicyFile>>),
    ConfigMap(Box<ObjectWatch<ConfigMap>>),
}

impl PolicyLoader {
    /// Fails on an invalid file. An invalid ConfigMap only delays readiness, since it can be fixed
    /// while the server runs.
    pub fn open(location: PolicyLocation, own_namespace: Option<String>) -> Result<Self> {
        let (updates, initial) = match location {
            PolicyLocation::BuiltIn => (PolicyUpdates::Never, Some(Policy::built_in()?)),
            PolicyLocation::Paths(paths) => {
                let (polled, files) = PolledFiles::open(paths, read_paths)?;
                (PolicyUpdates::Files(polled), Some(Policy::of_files(files)?))
            }
            PolicyLocation::ConfigMap { client, namespace, name } => {
                let scope = move |client| Api::namespaced(client, &namespace);
                (
                    PolicyUpdates::ConfigMap(Box::new(ObjectWatch::start(
                        client,
                        scope,
                        "configmaps",
                        &name,
                    ))),
                    None,
                )
            }
        };
        Ok(Self { updates, initial: initial.map(|policy| (policy, None)), own_namespace })
    }

    /// Waits for the next valid policy. An invalid one is reported and skipped, and the built-in
    /// policy never stands in for it.
    pub async fn next_valid(&mut self) -> LoadedPolicy {
        loop {
            match self.load_next().await {
                Ok((mut policy, revision)) => {
                    self.own_namespace.iter().for_each(|namespace| policy.exempt(namespace));
                    let resource_version =
                        revision.as_ref().map(|revision| revision.resource_version);
                    METRICS.policy_valid.set(1);
                    METRICS.policy_revision.set(resource_version.unwrap_or_default().cast_signed());
                    tracing::info!(
                        pools = policy.pools.len(),
                        revision = resource_version,
                        "policy loaded"
                    );
                    return (policy, revision);
                }
                Err(error) => {
                    METRICS.policy_valid.set(0);
                    METRICS.policy_errors.inc();
                    tracing::error!(error = format!("{error:#}"), "policy refused");
                }
            }
        }
    }

    /// Puts each later valid policy in force.
    pub async fn apply_changes(mut self, cache: Arc<ClusterCache>) {
        loop {
            let (policy, revision) = self.next_valid().await;
            let pool_names: HashSet<_> =
                policy.pools.iter().map(|pool| pool.name.clone()).collect();
            let old_policy = cache.replace_policy(policy, revision);
            old_policy
                .pools
                .iter()
                .filter(|pool| !pool_names.contains(&pool.name))
                .for_each(|pool| remove_decision_series(&pool.name));
        }
    }

    /// Waits for the next version of the policy, valid or not.
    async fn load_next(&mut self) -> Result<LoadedPolicy> {
        if let Some(initial) = self.initial.take() {
            return Ok(initial);
        }
        match &mut self.updates {
            PolicyUpdates::Never => std::future::pending().await,
            PolicyUpdates::Files(polled) => Ok((Policy::of_files(polled.changed().await?)?, None)),
            PolicyUpdates::ConfigMap(watch) => {
                watch.changed().await;
                let config_map = watch
                    .latest()
                    .await
                    .with_context(|| format!("ConfigMap {} does not exist", watch.name))?;
                let resource_version = config_map
                    .resource_version()
                    .unwrap_or_default()
                    .parse()
                    .context("the resourceVersion is not a number")?;
                Ok((
                    parse_config_map(&config_map)?,
                    Some(PolicyRevision {
                        uid: config_map.uid().unwrap_or_default(),
                        resource_version,
                    }),
                ))
            }
        }
    }
}

/// Drops the metrics of a pool that the policy no longer has, so that series do not pile up.
fn remove_decision_series(pool: &str) {
    for (webhook, outcome) in itertools::iproduct!(Endpoint::ALL.map(Endpoint::name), Outcome::ALL)
    {
        METRICS.decisions.remove(&DecisionLabels {
            webhook,
            outcome: outcome.name(),
            pool: pool.to_owned(),
        });
    }
}
