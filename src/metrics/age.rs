//! A gauge of the time since some moment, which goes on growing when nothing updates it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::{MetricType, TypedMetric};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Milliseconds since the process started, which unlike an `Instant` fit an atomic. The default
/// stands for never.
#[derive(Clone, Copy, Default)]
pub struct Moment(u64);

impl Moment {
    pub fn now() -> Self {
        Self(u64::try_from(START.elapsed().as_millis()).unwrap_or(u64::MAX).max(1))
    }
}

/// Clones share one value.
#[derive(Clone, Debug, Default)]
pub struct Age(Arc<AtomicU64>);

impl Age {
    /// Returns the moment that it counted from before.
    pub fn count_from(&self, moment: Moment) -> Moment {
        Moment(self.0.swap(moment.0, Ordering::Relaxed))
    }

    /// `None` if it has no moment to count from.
    pub fn elapsed(&self) -> Option<Duration> {
        let since = self.0.load(Ordering::Relaxed);
        (since > 0).then(|| START.elapsed().saturating_sub(Duration::from_millis(since)))
    }
}

impl TypedMetric for Age {
    const TYPE: MetricType = MetricType::Gauge;
}

impl EncodeMetric for Age {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> std::fmt::Result {
        encoder.encode_gauge(&self.elapsed().unwrap_or_else(|| START.elapsed()).as_secs_f64())
    }

    fn metric_type(&self) -> MetricType {
        Self::TYPE
    }
}
