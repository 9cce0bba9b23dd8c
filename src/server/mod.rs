//! The webhook server: HTTPS for reviews, plain HTTP for probes.

mod admin;
mod body;
mod development;
pub mod listener;
pub mod review;
pub mod tls;
mod webhook;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use development::development_pair;
pub use tls::KeyPairFiles;

use crate::cluster::Cluster;
use crate::policy::Policy;
use webhook::Webhook;

/// How to run the server.
pub struct Settings {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub key_pair: KeyPairFiles,
    pub client_ca: Option<PathBuf>,
    pub policy: Policy,
    /// `None` to judge by selectors alone.
    pub client: Option<kube::Client>,
}

/// Serves until a signal. The first one drains, and a second one stops at once.
pub async fn run(settings: Settings) -> Result<()> {
    let tls = tls::acceptor(&settings.key_pair, settings.client_ca.as_deref())?;
    let mut signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let reviews = bind(settings.listen, "--listen").await?;
    let probes = bind(settings.admin_listen, "--admin-listen").await?;
    tracing::info!(listen = %reviews.local_addr()?, admin_listen = %probes.local_addr()?, "serving");

    let policy = Arc::new(settings.policy);
    let cluster = settings.client.map(|client| Cluster::watch(client, policy.clone()));
    let webhook = Arc::new(Webhook { policy, cluster });
    tokio::spawn(listener::serve(
        probes,
        None,
        admin::router(webhook.clone()),
        std::future::pending(),
    ));

    let (stop, stopped) = tokio::sync::oneshot::channel();
    let served = listener::serve(reviews, Some(tls), webhook::router(webhook), async {
        stopped.await.unwrap_or(())
    });
    let aborted = async {
        next_of(&mut signals).await;
        tracing::info!("draining");
        stop.send(()).ok();
        next_of(&mut signals).await;
    };
    tokio::select! {
        () = served => {}
        () = aborted => {}
    }
    Ok(())
}

async fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}

async fn next_of([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}
