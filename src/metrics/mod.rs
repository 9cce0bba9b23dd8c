//! Prometheus metrics. Every label takes its values from the code, the policy or the nodes, never a request.

mod age;

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

pub use age::{Age, Moment};

/// The process's metrics.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// One label, by name and value.
pub type Label = [(&'static str, &'static str); 1];

pub type OwnedLabel = [(&'static str, String); 1];

/// The labels of `poolguard_decisions_total`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct DecisionLabels {
    pub webhook: &'static str,
    pub outcome: &'static str,
    /// Empty when the decision concerns no pool.
    pub pool: String,
}

/// Which of the two long-running commands a process is. Each exports only the metrics that it sets.
#[derive(Clone, Copy)]
pub enum ProcessRole {
    Webhook,
    Controller,
}

/// Every metric. The help texts in `Metrics::new` say what each one measures.
pub struct Metrics {
    pub decisions: Family<DecisionLabels, Counter>,
    pub review_duration: Family<Label, Histogram, fn() -> Histogram>,
    pub policy_valid: Gauge,
    pub policy_revision: Gauge,
    pub policy_errors: Counter,
    pub certificate_expiry: Gauge,
    pub certificate_errors: Counter,
    pub registration_in_sync: Gauge,
    pub watch_synced: Family<OwnedLabel, Gauge>,
    pub watch_errors: Family<OwnedLabel, Counter>,
    pub watch_age: Family<OwnedLabel, Age>,
    pub lookups: Family<Label, Counter>,
    pub connections_shed: Counter,
    pub log_lines_dropped: Counter,
    pub taints_added: Family<OwnedLabel, Counter>,
    pub taint_errors: Counter,
    pub nodes_missing_taints: Gauge,
    pub audit_complete: Gauge,
    pub audit_age: Age,
    pub audit_duration: Gauge<f64, AtomicU64>,
    pub event_writes: Family<Label, Counter>,
    pub events_withheld: Gauge,
    /// Each audit replaces it whole, so that no scrape sees half of one and no series outlives its pool.
    pub pools: Mutex<Registry>,
    shared: Registry,
    webhook: Registry,
    controller: Registry,
}

impl Metrics {
    fn new() -> Self {
        let [mut shared, mut webhook, mut controller] =
            [(); 3].map(|()| Registry::with_prefix("poolguard"));
        shared.register(
            "build",
            "The running binary",
            Info::new([("version", env!("CARGO_PKG_VERSION"))]),
        );
        let new_histogram: fn() -> Histogram =
            || Histogram::new(exponential_buckets(25e-6, 4.0, 10));
        let review_duration = Family::new_with_constructor(new_histogram);
        webhook.register(
            "review_duration_seconds",
            "Time from a review's last byte to its answer",
            review_duration.clone(),
        );
        Self {
            decisions: register(&mut webhook, "decisions", "What was done to requests, by pool"),
            review_duration,
            policy_valid: register(
                &mut shared,
                "policy_valid",
                "Whether the latest policy is the one in force",
            ),
            policy_revision: register(
                &mut shared,
                "policy_revision",
                "The resourceVersion of the ConfigMap in force",
            ),
            policy_errors: register(
                &mut shared,
                "policy_errors",
                "Policies that could not be loaded",
            ),
            certificate_expiry: register(
                &mut webhook,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate expires",
            ),
            certificate_errors: register(
                &mut webhook,
                "certificate_errors",
                "Failures to load or renew the certificate",
            ),
            registration_in_sync: register(
                &mut webhook,
                "registration_in_sync",
                "Whether the webhook configurations fit the policy and certificate",
            ),
            watch_synced: register(
                &mut shared,
                "watch_synced",
                "Whether a resource has been listed",
            ),
            watch_errors: register(
                &mut shared,
                "watch_errors",
                "Failures to list or watch a resource",
            ),
            watch_age: register(
                &mut shared,
                "watch_age_seconds",
                "Time since a resource's objects were known to be up to date",
            ),
            lookups: register(&mut webhook, "lookups", "Reads from the API server for one review"),
            connections_shed: register(
                &mut shared,
                "connections_shed",
                "Connections closed to make room for new ones",
            ),
            log_lines_dropped: register(
                &mut shared,
                "log_lines_dropped",
                "Lines that standard error was too slow to take",
            ),
            taints_added: register(
                &mut controller,
                "taints_added",
                "Taints that were added to a pool's nodes",
            ),
            taint_errors: register(&mut controller, "taint_errors", "Failures to taint a node"),
            nodes_missing_taints: register(
                &mut controller,
                "nodes_missing_taints",
                "Nodes that the controller has yet to taint, or cannot",
            ),
            audit_complete: register(
                &mut controller,
                "audit_complete",
                "Whether every kind that the audit reads is up to date",
            ),
            audit_age: register(&mut controller, "audit_age_seconds", "Time since the last audit"),
            audit_duration: register(
                &mut controller,
                "audit_duration_seconds",
                "How long the last audit took",
            ),
            event_writes: register(
                &mut controller,
                "event_writes",
                "Writes of Events about findings and Pending pods",
            ),
            events_withheld: register(
                &mut controller,
                "events_withheld",
                "Findings and Pending pods that have no Event, since there are too many",
            ),
            pools: Mutex::default(),
            shared,
            webhook,
            controller,
        }
    }

    /// The program's metrics, in the OpenMetrics text format.
    pub fn encode(&self, role: ProcessRole) -> Result<String, std::fmt::Error> {
        let mut page = String::new();
        text::encode_registry(&mut page, &self.shared)?;
        text::encode_registry(&mut page, &self.pools.lock())?;
        let registry = match role {
            ProcessRole::Webhook => &self.webhook,
            ProcessRole::Controller => &self.controller,
        };
        text::encode(&mut page, registry).map(|()| page)
    }
}

pub fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}
