//! How a workload's controller makes and replaces its pods.

use serde::Deserialize;

use crate::api::{Text, WorkloadKind};

const DEFAULT_MAX_UNAVAILABLE_PERCENT: u64 = 25;
const DEFAULT_BACKOFF_LIMIT: u32 = 6;

#[derive(Clone, Debug)]
pub struct ControllerSettings {
    /// How many pods it wants at once. A DaemonSet and a bare pod say one.
    pub replicas: u32,
    /// Which template it is at, if it keeps count.
    pub revision: Option<Box<str>>,
    /// A rollout removes no old pod until a new one runs.
    pub must_surge: bool,
    /// Its pods follow a new template only once someone deletes them.
    pub waits_for_deletion: bool,
    /// The loss of one more pod fails it.
    pub has_no_retry_left: bool,
}

impl Default for ControllerSettings {
    fn default() -> Self {
        Self {
            replicas: 1,
            revision: None,
            must_surge: false,
            waits_for_deletion: false,
            has_no_retry_left: false,
        }
    }
}

/// The fields of a workload's spec that its habits come from.
pub(super) struct Settings<'a> {
    pub replicas: Option<u32>,
    pub completions: Option<u32>,
    /// `None` where something else decides what counts as a failure.
    pub backoff_limit: Option<Option<u32>>,
    pub strategy: Strategy<'a>,
}

/// `strategy` or `updateStrategy`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strategy<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<Share>,
    max_unavailable: Option<Share>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Share {
    Pods(u64),
    Percent(String),
}

impl Share {
    /// In hundredths of a pod.
    fn of(&self, replicas: u32) -> u64 {
        match self {
            Self::Pods(pods) => pods.saturating_mul(100),
            Self::Percent(text) => {
                text.trim_end_matches('%').parse().unwrap_or(0u64).saturating_mul(replicas.into())
            }
        }
    }
}

impl Settings<'_> {
    /// `succeeded` and `failed` count a Job's pods so far.
    pub fn controller_settings(
        &self,
        kind: WorkloadKind,
        revision: &str,
        succeeded: u32,
        failed: u32,
    ) -> ControllerSettings {
        let at_once = self.replicas.unwrap_or(1);
        // A Job with no number of completions starts no more pods once one has succeeded.
        let replicas = at_once.min(self.completions.unwrap_or(at_once).saturating_sub(succeeded));
        let rolling = self.strategy.rolling_update.as_ref();
        let unavailable =
            rolling.and_then(|own| own.max_unavailable.as_ref()).map(|share| share.of(replicas));
        let may_surge = rolling
            .and_then(|own| own.max_surge.as_ref())
            .is_none_or(|share| share.of(replicas) > 0);
        let is_job = matches!(kind, WorkloadKind::Job | WorkloadKind::CronJob);
        ControllerSettings {
            replicas,
            revision: (!revision.is_empty()).then(|| revision.into()),
            must_surge: kind == WorkloadKind::Deployment
                && *self.strategy.r#type != *"Recreate"
                && may_surge
                && unavailable.unwrap_or(DEFAULT_MAX_UNAVAILABLE_PERCENT * u64::from(replicas))
                    < 100,
            waits_for_deletion: *self.strategy.r#type == *"OnDelete",
            has_no_retry_left: is_job
                && self
                    .backoff_limit
                    .is_some_and(|limit| failed >= limit.unwrap_or(DEFAULT_BACKOFF_LIMIT)),
        }
    }
}
