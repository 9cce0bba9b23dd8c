//! Ends the process when a background task does. A replica whose watch has stopped would otherwise
//! stay ready with a frozen cache, and Kubernetes restarts one that exits.

use std::panic::AssertUnwindSafe;

use anyhow::anyhow;
use futures::FutureExt;
use tokio::sync::SetOnce;

static STOPPED: SetOnce<&'static str> = SetOnce::const_new();

/// Spawns a task that must run for as long as the process does.
pub fn spawn(name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(run_critical(name, task));
}

/// The same for a task that the caller polls. It never returns.
pub async fn run_critical(name: &'static str, task: impl Future<Output = ()>) {
    AssertUnwindSafe(task).catch_unwind().await.ok();
    STOPPED.set(name).ok();
    std::future::pending().await
}

/// Waits for a task to end or panic, and names it.
pub async fn failure() -> anyhow::Error {
    anyhow!("the task for {} has stopped. This is a bug; the log says more", STOPPED.wait().await)
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    #[allow(clippy::panic, reason = "it stands for a bug")]
    async fn a_task_that_panics_is_reported_by_name() {
        super::spawn("the probes", std::future::pending());
        super::spawn("the watches", async { panic!("a bug") });
        assert!(super::failure().await.to_string().contains("the watches has stopped"));
    }
}
