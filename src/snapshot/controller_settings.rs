//! How a workload's controller makes and replaces its pods.

use serde::Deserialize;

use crate::api::{Text, WorkloadKind, nullable};

const DEFAULT_MAX_UNAVAILABLE_PERCENT: u64 = 25;
const DEFAULT_BACKOFF_LIMIT: u32 = 6;

/// What a workload's spec and status say about how its pods are created and replaced.
#[derive(Clone, Debug)]
pub struct ControllerSettings {
    /// How many pods it wants at once. One for a DaemonSet or a bare pod.
    pub replicas: u32,
    /// The revision of its current template, if its controller records one.
    pub revision: Option<Box<str>>,
    /// For a Deployment's rolling update, how many replicas may be missing.
    pub max_unavailable: Option<u64>,
    /// Whether a new template replaces no pod, or not all: with `OnDelete`, a `partition`, or while paused.
    pub waits_for_deletion: bool,
    /// For a Job that evictions can fail, how many it survives.
    pub evictions_left: Option<u32>,
    /// Whether its pods get a `nodeSelector` later, as from Kueue.
    pub awaits_selector: bool,
    /// Whether it makes no pods until it is resumed.
    pub is_suspended: bool,
    /// The number in the name of a StatefulSet's first pod.
    pub first_ordinal: u32,
    /// Why the API server refuses its pods, from its `ReplicaFailure` condition.
    pub replica_failure: Option<Box<str>>,
}

impl Default for ControllerSettings {
    fn default() -> Self {
        Self {
            replicas: 1,
            revision: None,
            max_unavailable: None,
            waits_for_deletion: false,
            evictions_left: None,
            awaits_selector: false,
            is_suspended: false,
            first_ordinal: 0,
            replica_failure: None,
        }
    }
}

impl ControllerSettings {
    /// Whether a rollout removes no old pod until a new one runs.
    pub fn must_surge(&self) -> bool {
        self.max_unavailable == Some(0)
    }
}

/// The fields of a workload that its [`ControllerSettings`] are derived from.
pub(super) struct ControllerFields<'a> {
    pub replicas: Option<u32>,
    pub completions: Option<u32>,
    pub retry_limit: RetryLimit<'a>,
    pub strategy: Strategy<'a>,
    /// How many of a Job's pods have succeeded so far.
    pub succeeded: u32,
    /// How many of a Job's pods have failed so far.
    pub failed: u32,
    pub is_suspended: bool,
    pub first_ordinal: u32,
    pub awaits_selector: bool,
    pub is_paused: bool,
    pub replica_failure: Option<&'a str>,
}

/// What decides that a Job has failed.
pub(super) struct RetryLimit<'a> {
    pub backoff_limit: Option<u32>,
    pub backoff_limit_per_index: Option<u32>,
    pub pod_failure_policy: PodFailurePolicy<'a>,
}

/// A Job's `podFailurePolicy`, less its rules on exit codes, which cannot be foreseen.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodFailurePolicy<'a> {
    #[serde(borrow, deserialize_with = "nullable")]
    rules: Vec<PodFailureRule<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodFailureRule<'a> {
    #[serde(borrow)]
    action: Text<'a>,
    #[serde(borrow, deserialize_with = "nullable")]
    on_pod_conditions: Vec<PodConditionPattern<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodConditionPattern<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    #[serde(borrow)]
    status: Text<'a>,
}

impl RetryLimit<'_> {
    /// `None` if no number of evictions is known to fail the Job. An evicted pod has the condition
    /// `DisruptionTarget`.
    fn evictions_left(&self, failed: u32) -> Option<u32> {
        let is_eviction = |pattern: &PodConditionPattern<'_>| {
            *pattern.r#type == *"DisruptionTarget" && matches!(&*pattern.status, "" | "True")
        };
        let mut rules = self.pod_failure_policy.rules.iter();
        let rule = rules.find(|rule| rule.on_pod_conditions.iter().any(is_eviction));
        let limit = match (rule.map(|rule| &*rule.action), self.backoff_limit_per_index) {
            (Some("Ignore"), _) => return None,
            (Some("FailJob" | "FailIndex"), _) | (_, Some(0)) => 0,
            (_, Some(_)) => self.backoff_limit?,
            (_, None) => self.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT),
        };
        Some(limit.saturating_sub(failed))
    }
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
    max_surge: Option<IntOrPercent>,
    max_unavailable: Option<IntOrPercent>,
    partition: Option<u32>,
}

/// A number of pods, or a percentage of the replicas such as `"25%"`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "data did not match any variant of untagged enum Share")]
enum IntOrPercent {
    Pods(u64),
    Percent(String),
}

impl IntOrPercent {
    /// The amount, in a unit that needs no rounding: 25% of 3 replicas is 75.
    fn hundredths_of_a_pod(&self, replicas: u32) -> u64 {
        match self {
            Self::Pods(pods) => pods.saturating_mul(100),
            Self::Percent(text) => {
                text.trim_end_matches('%').parse().unwrap_or(0u64).saturating_mul(replicas.into())
            }
        }
    }
}

impl ControllerFields<'_> {
    /// What the fields mean for a workload of this kind. `revision` is empty if it has none.
    pub fn settings(&self, kind: WorkloadKind, revision: &str) -> ControllerSettings {
        let parallelism = self.replicas.unwrap_or(1);
        // A Job with no number of completions starts no more pods once one has succeeded.
        let replicas =
            parallelism.min(self.completions.unwrap_or(parallelism).saturating_sub(self.succeeded));
        let rolling = self.strategy.rolling_update.as_ref();
        let unavailable = rolling
            .and_then(|rolling| rolling.max_unavailable.as_ref())
            .map_or(DEFAULT_MAX_UNAVAILABLE_PERCENT * u64::from(replicas), |amount| {
                amount.hundredths_of_a_pod(replicas)
            });
        let is_rolling = kind == WorkloadKind::Deployment && *self.strategy.r#type != *"Recreate";
        let may_surge = rolling
            .and_then(|rolling| rolling.max_surge.as_ref())
            .is_none_or(|amount| amount.hundredths_of_a_pod(replicas) > 0);
        let is_job = matches!(kind, WorkloadKind::Job | WorkloadKind::CronJob);
        ControllerSettings {
            replicas,
            revision: (!revision.is_empty()).then(|| revision.into()),
            // It rounds down, but is at least one if no pod may be added.
            max_unavailable: is_rolling.then(|| (unavailable / 100).max(u64::from(!may_surge))),
            waits_for_deletion: *self.strategy.r#type == *"OnDelete"
                || self.is_paused
                || rolling.is_some_and(|rolling| rolling.partition > Some(0)),
            replica_failure: self.replica_failure.map(Box::from),
            awaits_selector: self.awaits_selector,
            is_suspended: self.is_suspended,
            first_ordinal: self.first_ordinal,
            evictions_left: self.retry_limit.evictions_left(self.failed).filter(|_| is_job),
        }
    }
}
