//! Whether the server is starting, ready or stopping.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

/// Something that readiness waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StartupStep {
    Policy,
    Watches,
    Certificate,
    Registration,
}

/// The server's phase: starting, ready, draining or stopped.
///
/// A replica that has been ready stays ready until it drains. Its cache still serves while the API
/// server is down, and leaving the Service would only turn a stale answer into none.
#[derive(Default)]
pub struct Lifecycle {
    pending_steps: Mutex<BTreeSet<StartupStep>>,
    is_draining: AtomicBool,
    stopped: SetOnce<()>,
}

impl Lifecycle {
    pub(crate) fn waiting_for(steps: impl IntoIterator<Item = StartupStep>) -> Self {
        Self { pending_steps: Mutex::new(steps.into_iter().collect()), ..Self::default() }
    }

    pub(crate) fn complete(&self, step: StartupStep) {
        let mut pending_steps = self.pending_steps.lock();
        if pending_steps.remove(&step) && pending_steps.is_empty() {
            tracing::info!("ready");
        }
    }

    /// Why the server is not ready, if it is not.
    pub(super) fn not_ready_reason(&self) -> Option<&'static str> {
        if self.is_draining() {
            return Some("draining");
        }
        self.pending_steps.lock().first().map(|step| match step {
            StartupStep::Policy => "waiting for a valid policy",
            StartupStep::Watches => "waiting for the watches",
            StartupStep::Certificate => "waiting for the certificate",
            StartupStep::Registration => {
                "waiting for the webhook configurations to trust the certificate"
            }
        })
    }

    /// Fails the readiness probe from here on. Reviews are still answered.
    pub(super) fn start_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Tells the listeners to accept no more connections.
    pub(super) fn stop(&self) {
        self.stopped.set(()).ok();
    }

    /// Waits for [`Self::stop`].
    pub(super) async fn stopped(&self) {
        self.stopped.wait().await;
    }
}
