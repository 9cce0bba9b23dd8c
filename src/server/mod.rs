//! The webhook server: HTTPS for reviews, plain HTTP for probes and metrics.

pub mod http;
mod lifecycle;
mod policy_edit;
mod policy_files;
mod policy_loader;
mod polled_files;
mod reconcile;
pub mod review;
mod signals;
pub mod tls;
mod version;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::SignalKind;

pub use lifecycle::Lifecycle;
pub use policy_files::{parse_config_map, parse_paths};
pub use policy_loader::PolicyLocation;
pub use reconcile::{Install, Webhooks};

use crate::cache::ClusterCache;
use crate::critical_tasks::{self, run_critical};
use crate::metrics::ProcessRole;
use http::{Listener, admin, bind, webhook};
pub(crate) use lifecycle::StartupStep;
pub(crate) use policy_loader::PolicyLoader;
use reconcile::Reconciler;
pub(crate) use signals::Signals;
use tls::TlsFiles;

/// How to run the server.
pub struct Settings {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub policy: PolicyLocation,
    /// poolguard's own namespace, which is exempt from every policy.
    pub own_namespace: Option<String>,
    pub tls_files: TlsFiles,
    /// `None` when there is no cluster, so that pods are judged by their selectors alone.
    pub client: Option<kube::Client>,
    /// `None` to write nothing to the cluster.
    pub install: Option<Install>,
    /// How long to go on answering after SIGTERM.
    pub drain_time: Duration,
}

/// Serves until a signal, or until a background task stops. The first signal drains, and a second
/// one stops at once.
pub async fn run(settings: Settings) -> Result<()> {
    tokio::select! {
        outcome = serve(settings) => outcome,
        error = critical_tasks::failure() => Err(error),
    }
}

async fn serve(settings: Settings) -> Result<()> {
    let mut policy_loader = PolicyLoader::open(settings.policy, settings.own_namespace)?;
    let tls = settings.tls_files.load_and_watch()?;
    let mut signals = Signals::listen()?;
    let webhook_socket = bind(settings.listen, "--listen").await?;
    let admin_socket = bind(settings.admin_listen, "--admin-listen").await?;
    tracing::info!(listen = %webhook_socket.local_addr()?, admin_listen = %admin_socket.local_addr()?, version = version::CURRENT, "listening");

    let certificate_step = tls.key_pair().is_none().then_some(StartupStep::Certificate);
    let registration_step = settings
        .install
        .as_ref()
        .and_then(|install| install.webhooks.as_ref())
        .map(|_| StartupStep::Registration);
    let lifecycle = Arc::new(Lifecycle::waiting_for(
        [StartupStep::Policy, StartupStep::Watches]
            .into_iter()
            .chain(certificate_step)
            .chain(registration_step),
    ));
    let probes = admin::serve(admin_socket, lifecycle.clone(), ProcessRole::Webhook);
    critical_tasks::spawn("the probes", async {
        probes.await;
        std::future::pending().await
    });

    let (policy, revision) = tokio::select! {
        first = policy_loader.next_valid() => first,
        _ = signals.next() => return Ok(()),
    };
    lifecycle.complete(StartupStep::Policy);
    let cache = ClusterCache::new(policy, revision, settings.client);
    let reconciler = settings
        .install
        .map(|install| Reconciler::new(install, tls.clone(), lifecycle.clone(), cache.clone()));
    let listener = Listener {
        router: webhook::router(cache.clone()),
        tls: Some(tls),
        lifecycle: lifecycle.clone(),
    };
    let reviews = tokio::spawn(listener.serve(webhook_socket));

    // These parse policies and listings, so they run on this thread, which answers no review.
    let background = async {
        tokio::join!(
            run_critical("the watches", cache.watch()),
            run_critical("the policy", policy_loader.apply_changes(cache.clone())),
            run_critical(
                "the webhook configurations",
                reconcile_once_synced(&cache, &lifecycle, reconciler)
            ),
        )
    };
    tokio::select! {
        _ = background => Ok(()),
        () = drain_on_signal(signals, &lifecycle, settings.drain_time) => Ok(()),
        stopped = reviews => Ok(stopped?),
    }
}

/// Stops the listeners after the first signal, and returns on the second.
async fn drain_on_signal(mut signals: Signals, lifecycle: &Lifecycle, drain_time: Duration) {
    // Draining gives a pod time to leave its Service. SIGINT comes from a terminal, and skips it.
    let drain_time =
        if signals.next().await == SignalKind::terminate() { drain_time } else { Duration::ZERO };
    tracing::info!(?drain_time, "draining");
    lifecycle.start_draining();
    if tokio::time::timeout(drain_time, signals.next()).await.is_err() {
        lifecycle.stop();
        signals.next().await;
    }
}

/// Waits for the watches, and then runs the reconciler, if there is one, until the server drains.
async fn reconcile_once_synced(
    cache: &ClusterCache,
    lifecycle: &Lifecycle,
    reconciler: Option<Reconciler>,
) {
    cache.synced().await;
    lifecycle.complete(StartupStep::Watches);
    if let Some(reconciler) = reconciler {
        reconciler.run().await;
    }
    std::future::pending().await
}
