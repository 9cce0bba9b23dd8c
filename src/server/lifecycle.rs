//! Whether the server is starting, ready or stopping.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

/// Something that readiness waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Policy,
    Watches,
    Certificate,
    Registration,
}

/// A replica that has been ready stays so until it drains. Its caches serve through an outage,
/// and leaving the Service would only turn a stale answer into none.
#[derive(Default)]
pub struct Lifecycle {
    awaited: Mutex<BTreeSet<Step>>,
    is_draining: AtomicBool,
    stopped: SetOnce<()>,
}

impl Lifecycle {
    pub(super) fn awaiting(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { awaited: Mutex::new(steps.into_iter().collect()), ..Self::default() }
    }

    pub(super) fn complete(&self, step: Step) {
        let mut awaited = self.awaited.lock();
        if awaited.remove(&step) && awaited.is_empty() {
            tracing::info!("ready");
        }
    }

    /// Why the server is not ready, if it is not.
    pub(super) fn obstacle(&self) -> Option<&'static str> {
        if self.is_draining() {
            return Some("draining");
        }
        self.awaited.lock().first().map(|step| match step {
            Step::Policy => "waiting for a valid policy",
            Step::Watches => "waiting for the watches",
            Step::Certificate => "waiting for the certificate",
            Step::Registration => "waiting for the webhook configurations to trust the certificate",
        })
    }

    pub(super) fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    pub(super) fn stop(&self) {
        self.stopped.set(()).ok();
    }

    pub(super) async fn stopped(&self) {
        self.stopped.wait().await;
    }
}
