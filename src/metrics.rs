//! Prometheus metrics. Every label takes its values from the code or the policy, never a request.

use std::sync::LazyLock;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

/// The process's metrics.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// One label, by name and value.
pub type Label = [(&'static str, &'static str); 1];

/// The labels of `poolguard_decisions_total`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct DecisionLabels {
    pub webhook: &'static str,
    pub outcome: &'static str,
    /// Empty when the decision concerns no pool.
    pub pool: String,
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
    pub watch_synced: Family<Label, Gauge>,
    pub watch_errors: Family<Label, Counter>,
    pub lookups: Family<Label, Counter>,
    pub connections_shed: Counter,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("poolguard");
        registry.register(
            "build",
            "The running binary",
            Info::new([("version", env!("CARGO_PKG_VERSION"))]),
        );
        let new_histogram: fn() -> Histogram =
            || Histogram::new(exponential_buckets(25e-6, 4.0, 10));
        let review_duration = Family::new_with_constructor(new_histogram);
        registry.register(
            "review_duration_seconds",
            "Time from a review's last byte to its answer",
            review_duration.clone(),
        );
        Self {
            decisions: register(&mut registry, "decisions", "What was done to requests, by pool"),
            review_duration,
            policy_valid: register(
                &mut registry,
                "policy_valid",
                "Whether the latest policy is the one in force",
            ),
            policy_revision: register(
                &mut registry,
                "policy_revision",
                "The resourceVersion of the ConfigMap in force",
            ),
            policy_errors: register(
                &mut registry,
                "policy_errors",
                "Policies that could not be loaded",
            ),
            certificate_expiry: register(
                &mut registry,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate expires",
            ),
            certificate_errors: register(
                &mut registry,
                "certificate_errors",
                "Failures to load or renew the certificate",
            ),
            registration_in_sync: register(
                &mut registry,
                "registration_in_sync",
                "Whether the webhook configurations fit the policy and certificate",
            ),
            watch_synced: register(
                &mut registry,
                "watch_synced",
                "Whether a resource has been listed",
            ),
            watch_errors: register(
                &mut registry,
                "watch_errors",
                "Failures to list or watch a resource",
            ),
            lookups: register(&mut registry, "lookups", "Reads from the API server for one review"),
            connections_shed: register(
                &mut registry,
                "connections_shed",
                "Connections closed to make room for new ones",
            ),
            registry,
        }
    }

    /// Every metric, in the OpenMetrics text format.
    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}
