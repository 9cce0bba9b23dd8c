//! Reports a watch's progress and failures in metrics and the log, and paces its retries.

use kube::runtime::watcher::Error;
use tokio::time::{Duration, sleep};

use crate::metrics::{Label, METRICS};

/// No backoff: verdicts go stale while a watch waits, and a few watches are little load.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// The metrics of one watch, by its `resource` label.
pub struct WatchStatus(Label);

impl WatchStatus {
    /// Creates the resource's series, so that they are exported from the start.
    pub fn new(resource: &'static str) -> Self {
        let label = [("resource", resource)];
        METRICS.watch_synced.get_or_create(&label).set(0);
        METRICS.watch_errors.get_or_create(&label).inc_by(0);
        Self(label)
    }

    /// Records that a listing has finished.
    pub fn report_listed(&self) {
        METRICS.watch_synced.get_or_create(&self.0).set(1);
    }

    /// Counts and logs a failure, and returns when it is time to retry.
    pub async fn report_and_wait(&self, error: &Error) {
        // An expired resourceVersion is routine, and the watcher lists again at once.
        if matches!(error, Error::WatchError(status) if status.code == 410) {
            return;
        }
        let [(_, resource)] = self.0;
        METRICS.watch_errors.get_or_create(&self.0).inc();
        tracing::warn!(resource, %error, "watch failed, retrying");
        sleep(RETRY_AFTER).await;
    }
}
