//! The webhook server: HTTPS for reviews, plain HTTP for probes and metrics.

pub mod http;
mod lifecycle;
mod policy_edit;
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
pub use policy_loader::PolicyLocation;
pub use reconcile::{Install, Webhooks};

use crate::cache::ClusterCache;
use crate::metrics::Program;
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

/// Serves until a signal. The first one drains, and a second one stops at once.
pub async fn run(settings: Settings) -> Result<()> {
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
    tokio::spawn(admin::serve(admin_socket, lifecycle.clone(), Program::Webhook));

    let (policy, revision) = tokio::select! {
        first = policy_loader.next_valid() => first,
        _ = signals.next() => return Ok(()),
    };
    lifecycle.complete(StartupStep::Policy);
    let cache = ClusterCache::start(policy, revision, settings.client);
    tokio::spawn(policy_loader.apply_changes(cache.clone()));
    let reconciler = settings
        .install
        .map(|install| Reconciler::new(install, tls.clone(), lifecycle.clone(), cache.clone()));
    let listener = Listener {
        router: webhook::router(cache.clone()),
        tls: Some(tls),
        lifecycle: lifecycle.clone(),
    };
    let webhook_task = tokio::spawn(listener.serve(webhook_socket));
    tokio::spawn(reconcile_once_synced(cache, lifecycle.clone(), reconciler));

    // Draining gives a pod time to leave its Service. SIGINT comes from a terminal, and skips it.
    let drain_time = if signals.next().await == SignalKind::terminate() {
        settings.drain_time
    } else {
        Duration::ZERO
    };
    tracing::info!(?drain_time, "draining");
    lifecycle.start_draining();
    let drained = async {
        tokio::time::sleep(drain_time).await;
        lifecycle.stop();
        webhook_task.await
    };
    tokio::select! {
        outcome = drained => Ok(outcome?),
        _ = signals.next() => Ok(()),
    }
}

/// Waits for the watches, and then runs the reconciler if there is one.
async fn reconcile_once_synced(
    cache: Arc<ClusterCache>,
    lifecycle: Arc<Lifecycle>,
    reconciler: Option<Reconciler>,
) {
    cache.synced().await;
    lifecycle.complete(StartupStep::Watches);
    if let Some(reconciler) = reconciler {
        reconciler.run().await;
    }
}
