//! Where the policy comes from, and how a change reaches the running server.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use super::polled_files::PolledFiles;
use crate::admission::Outcome;
use crate::cache::{ClusterCache, ObjectWatch, Revision};
use crate::metrics::{DecisionLabels, METRICS};
use crate::policy::Policy;

/// The policy's key in its ConfigMap.
const KEY: &str = "policy.yaml";

/// Where to read the policy.
pub enum PolicyLocation {
    BuiltIn,
    File(PathBuf),
    ConfigMap(Box<Api<ConfigMap>>, String),
}

type Loaded = (Policy, Option<Revision>);

pub struct PolicyLoader {
    feed: Feed,
    /// The policy that was read at start-up, until it is taken.
    initial: Option<Loaded>,
    own_namespace: Option<String>,
}

enum Feed {
    Fixed,
    File(String, PolledFiles<1>),
    ConfigMap(Box<ObjectWatch<ConfigMap>>),
}

impl PolicyLoader {
    /// A bad file stops start-up here. A bad ConfigMap is waited out, since it can be mended live.
    pub fn open(location: PolicyLocation, own_namespace: Option<String>) -> Result<Self> {
        let (feed, initial) = match location {
            PolicyLocation::BuiltIn => (Feed::Fixed, Some(Policy::built_in()?)),
            PolicyLocation::File(path) => {
                let origin = path.display().to_string();
                let (files, [bytes]) = PolledFiles::open([path])?;
                let policy = Policy::parse(&origin, &bytes)?;
                (Feed::File(origin, files), Some(policy))
            }
            PolicyLocation::ConfigMap(api, name) => {
                (Feed::ConfigMap(Box::new(ObjectWatch::start(*api, "configmaps", &name))), None)
            }
        };
        Ok(Self { feed, initial: initial.map(|policy| (policy, None)), own_namespace })
    }

    /// The next valid policy. There is no falling back: a bad one is reported and passed over.
    pub async fn next(&mut self) -> Loaded {
        loop {
            match self.next_attempt().await {
                Ok((mut policy, revision)) => {
                    self.own_namespace.iter().for_each(|namespace| policy.exempt(namespace));
                    let number = revision.as_ref().map(|revision| revision.number);
                    METRICS.policy_valid.set(1);
                    METRICS.policy_revision.set(number.unwrap_or_default().cast_signed());
                    tracing::info!(pools = policy.pools.len(), revision = number, "policy loaded");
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
    pub async fn follow(mut self, cache: Arc<ClusterCache>) {
        loop {
            let (policy, revision) = self.next().await;
            let kept: HashSet<_> = policy.pools.iter().map(|pool| pool.name.clone()).collect();
            let old = cache.replace_policy(policy, revision);
            old.pools
                .iter()
                .filter(|pool| !kept.contains(&pool.name))
                .for_each(|pool| forget_decisions(&pool.name));
        }
    }

    async fn next_attempt(&mut self) -> Result<Loaded> {
        if let Some(initial) = self.initial.take() {
            return Ok(initial);
        }
        match &mut self.feed {
            Feed::Fixed => std::future::pending().await,
            Feed::File(origin, files) => {
                let [bytes] = files.changed().await?;
                Ok((Policy::parse(origin, &bytes)?, None))
            }
            Feed::ConfigMap(watched) => {
                watched.changed().await;
                let map = watched
                    .latest()
                    .await
                    .with_context(|| format!("ConfigMap {} does not exist", watched.name))?;
                let number = map
                    .resource_version()
                    .unwrap_or_default()
                    .parse()
                    .context("the resourceVersion is not a number")?;
                Ok((
                    policy_in(&map)?,
                    Some(Revision { uid: map.uid().unwrap_or_default(), number }),
                ))
            }
        }
    }
}

/// The policy that a ConfigMap holds.
pub fn policy_in(map: &ConfigMap) -> Result<Policy> {
    let text = map.data.as_ref().and_then(|data| data.get(KEY)).map(String::as_bytes);
    // kubectl files anything that is not UTF-8 under binaryData.
    let bytes = text.or_else(|| Some(&map.binary_data.as_ref()?.get(KEY)?.0));
    Ok(Policy::parse(
        KEY,
        bytes.with_context(|| {
            format!("the ConfigMap has no key {KEY}. Put the policy under that name")
        })?,
    )?)
}

/// Keeps the number of series bounded by the policy in force.
fn forget_decisions(pool: &str) {
    for (webhook, outcome) in itertools::iproduct!(["mutate", "validate"], Outcome::ALL) {
        METRICS.decisions.remove(&DecisionLabels {
            webhook,
            outcome: outcome.name(),
            pool: pool.to_owned(),
        });
    }
}
