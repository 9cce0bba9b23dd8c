//! The webhook server: HTTPS for reviews, plain HTTP for probes and metrics.

pub mod http;
mod lifecycle;
mod policy_edit;
mod policy_loader;
mod polled_files;
mod reconcile;
pub mod review;
pub mod tls;
mod version;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use lifecycle::Lifecycle;
pub use policy_loader::PolicyLocation;
pub use reconcile::{Install, Webhooks};

use crate::cache::ClusterCache;
use http::{Listener, admin, webhook};
use lifecycle::Step;
use policy_loader::PolicyLoader;
use reconcile::Reconciler;
use tls::TlsFiles;

/// How to run the server.
pub struct Settings {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub policy: PolicyLocation,
    /// Always exempt.
    pub own_namespace: Option<String>,
    pub tls_files: TlsFiles,
    /// `None` to judge by selectors alone.
    pub client: Option<kube::Client>,
    /// `None` to write nothing to the cluster.
    pub install: Option<Install>,
    /// How long to go on answering after SIGTERM.
    pub drain_time: Duration,
}

/// Serves until a signal. The first one drains, and a second one stops at once.
pub async fn run(settings: Settings) -> Result<()> {
    let mut policies = PolicyLoader::open(settings.policy, settings.own_namespace)?;
    let tls = settings.tls_files.follow()?;
    let mut signals = Signals {
        terminate: signal(SignalKind::terminate())?,
        interrupt: signal(SignalKind::interrupt())?,
    };
    let reviews = bind(settings.listen, "--listen").await?;
    let probes = bind(settings.admin_listen, "--admin-listen").await?;
    tracing::info!(listen = %reviews.local_addr()?, admin_listen = %probes.local_addr()?, version = version::OWN, "listening");

    let certificate = tls.pair().is_none().then_some(Step::Certificate);
    let registration = settings
        .install
        .as_ref()
        .and_then(|install| install.webhooks.as_ref())
        .map(|_| Step::Registration);
    let lifecycle = Arc::new(Lifecycle::awaiting(
        [Step::Policy, Step::Watches].into_iter().chain(certificate).chain(registration),
    ));
    tokio::spawn(
        Listener {
            router: admin::router(lifecycle.clone()),
            tls: None,
            lifecycle: lifecycle.clone(),
        }
        .serve(probes),
    );

    let (policy, revision) = tokio::select! {
        first = policies.next() => first,
        _ = signals.next() => return Ok(()),
    };
    lifecycle.complete(Step::Policy);
    let cache = ClusterCache::start(policy, revision, settings.client);
    tokio::spawn(policies.follow(cache.clone()));
    let reconciler = settings
        .install
        .map(|install| Reconciler::new(install, tls.clone(), lifecycle.clone(), cache.clone()));
    let listener = Listener {
        router: webhook::router(cache.clone()),
        tls: Some(tls),
        lifecycle: lifecycle.clone(),
    };
    let served = tokio::spawn(listener.serve(reviews));
    tokio::spawn(once_synced(cache, lifecycle.clone(), reconciler));

    // Whoever presses Ctrl-C has no Service to leave.
    let drain_time = if signals.next().await == SignalKind::terminate() {
        settings.drain_time
    } else {
        Duration::ZERO
    };
    tracing::info!(?drain_time, "draining");
    lifecycle.drain();
    let drained = async {
        tokio::time::sleep(drain_time).await;
        lifecycle.stop();
        served.await
    };
    tokio::select! {
        outcome = drained => Ok(outcome?),
        _ = signals.next() => Ok(()),
    }
}

async fn once_synced(
    cache: Arc<ClusterCache>,
    lifecycle: Arc<Lifecycle>,
    reconciler: Option<Reconciler>,
) {
    cache.synced().await;
    lifecycle.complete(Step::Watches);
    if let Some(reconciler) = reconciler {
        reconciler.run().await;
    }
}

async fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    async fn next(&mut self) -> SignalKind {
        tokio::select! {
            _ = self.terminate.recv() => SignalKind::terminate(),
            _ = self.interrupt.recv() => SignalKind::interrupt(),
        }
    }
}
