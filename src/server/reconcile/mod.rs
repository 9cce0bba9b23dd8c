//! Keeps what the manifests leave out: the certificate Secret's contents, and the webhook
//! configurations' `rules`, `matchConditions` and `caBundle`.
//!
//! Every replica does the same, with no leader. Each write names the resourceVersion that it was
//! based on, so of two replicas that race, one wins and the other follows.

mod entries;
mod ownership;
mod registration;
mod secret;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use kube::Client;
use tokio::time::{Instant, sleep, timeout};

use super::lifecycle::{Lifecycle, Step};
use super::tls::{CertBundle, KeyPair, Tls};
use crate::cache::ClusterCache;
use crate::metrics::METRICS;
use registration::Registration;
use secret::SharedSecret;

/// Deadlines are read from the wall clock this often, since a timer stops while a machine sleeps.
const TICK: Duration = Duration::from_secs(1);
/// The least time between two rounds, which bounds the writes if something else undoes them.
const PAUSE: Duration = Duration::from_millis(100);
const MAX_STEP_TIME: Duration = Duration::from_secs(10);
/// Time for every API server to see a new `caBundle` before a certificate depends on it.
const SETTLE: Duration = Duration::from_secs(5);

/// The objects that an install is made of.
pub struct Install {
    pub client: Client,
    pub namespace: String,
    pub service: String,
    pub tls_secret: Option<String>,
    pub webhooks: Option<Webhooks>,
}

/// The webhook configurations to keep.
pub struct Webhooks {
    /// The name of both.
    pub name: String,
    pub policy_config_map: String,
    pub trusted_schedulers: Vec<String>,
}

pub(super) struct Reconciler {
    host: String,
    tls: Arc<Tls>,
    lifecycle: Arc<Lifecycle>,
    cache: Arc<ClusterCache>,
    secret: Option<SharedSecret>,
    registration: Option<Registration>,
    /// The Secret's pair, and since when the API server has trusted it.
    trusted: Option<(KeyPair, Instant)>,
}

impl Reconciler {
    pub fn new(
        install: Install,
        tls: Arc<Tls>,
        lifecycle: Arc<Lifecycle>,
        cache: Arc<ClusterCache>,
    ) -> Self {
        let Install { client, namespace, service, tls_secret, webhooks } = install;
        Self {
            host: format!("{service}.{namespace}.svc"),
            secret: tls_secret.map(|name| SharedSecret::watch(client.clone(), &namespace, &name)),
            registration: webhooks
                .map(|webhooks| Registration::watch(client, &namespace, webhooks)),
            tls,
            lifecycle,
            cache,
            trusted: None,
        }
    }

    /// Runs until the server drains.
    pub async fn run(mut self) {
        let (mut renewal, mut registering) = (ErrorLogDedup::default(), ErrorLogDedup::default());
        while !self.lifecycle.is_draining() {
            if renewal
                .about("cannot keep the certificate Secret", self.reconcile_certificate())
                .await
                .is_none()
            {
                METRICS.certificate_errors.inc();
            }
            let in_sync = registering
                .about("cannot keep the webhook configurations", self.reconcile_registration())
                .await;
            METRICS.registration_in_sync.set(i64::from(in_sync == Some(true)));
            sleep(PAUSE).await;
            self.next_event().await;
        }
    }

    async fn reconcile_certificate(&mut self) -> Result<()> {
        let Some(secret) = &mut self.secret else { return Ok(()) };
        let (stored, now) = (secret.stored().await, SystemTime::now());
        let is_in_use = self.trusted.is_some() && self.tls.pair().as_ref() == Some(&stored.server);
        let renewed = stored.renewed(&self.host, now, is_in_use)?;
        let written = if renewed == stored { Ok(()) } else { secret.store(&renewed).await };
        // What is stored is served even if it is due and cannot be renewed.
        if stored.server.is_whole()
            && stored.server.is_trusted_by(stored.authorities.as_bytes(), &self.host, now)
        {
            self.adopt(stored, now).await?;
        }
        written
    }

    /// Serves the Secret's pair as soon as that cannot fail a request.
    async fn adopt(&mut self, stored: CertBundle, now: SystemTime) -> Result<()> {
        let is_trusted = match &mut self.registration {
            Some(registration) => {
                registration.trusts(&stored.server, &self.host).await != Some(false)
            }
            None => true,
        };
        let since = self
            .trusted
            .take()
            .filter(|(pair, _)| *pair == stored.server)
            .map_or_else(Instant::now, |(_, since)| since);
        self.trusted = is_trusted.then(|| (stored.server.clone(), since));

        let serving = self.tls.pair();
        let can_wait = serving
            .as_ref()
            .is_some_and(|pair| pair.is_trusted_by(stored.authorities.as_bytes(), &self.host, now));
        if serving.as_ref() != Some(&stored.server)
            && (!can_wait || is_trusted && since.elapsed() >= SETTLE)
        {
            self.tls.serve(stored.server)?;
            tracing::info!("serving the Secret's certificate");
            self.lifecycle.complete(Step::Certificate);
        }
        Ok(())
    }

    /// Whether there was nothing to write. Nothing is written before this replica can answer.
    async fn reconcile_registration(&mut self) -> Result<bool> {
        let Some(registration) = &mut self.registration else { return Ok(true) };
        let (Some(pair), Some((conditions, revision))) = (self.tls.pair(), self.cache.conditions())
        else {
            return Ok(false);
        };
        let is_current = registration.keep(&conditions, &revision, self.secret.as_ref()).await?;
        let is_trusted = registration.trusts(&pair, &self.host).await == Some(true);
        if is_current && is_trusted {
            self.lifecycle.complete(Step::Registration);
        }
        Ok(is_current && is_trusted)
    }

    async fn next_event(&mut self) {
        let secret = async {
            self.secret.as_mut()?.changed().await;
            Some(())
        };
        let registration = async {
            self.registration.as_mut()?.changed().await;
            Some(())
        };
        tokio::select! {
            Some(()) = secret => {}
            Some(()) = registration => {}
            () = self.cache.policy_changed() => {}
            () = sleep(TICK) => {}
        }
    }
}

/// Logs a failure when it starts or changes, not on each retry.
#[derive(Default)]
struct ErrorLogDedup(Option<String>);

impl ErrorLogDedup {
    async fn about<T>(
        &mut self,
        what: &'static str,
        step: impl Future<Output = Result<T>>,
    ) -> Option<T> {
        let outcome = timeout(MAX_STEP_TIME, step).await.map_err(anyhow::Error::from).flatten();
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if error.is_some() && error != self.0 {
            tracing::error!(error, "{what}");
        }
        self.0 = error;
        outcome.ok()
    }
}

/// Whether the write took effect. Losing a race is no error: the watch brings the winner's state.
fn has_won<T>(written: kube::Result<T>) -> kube::Result<bool> {
    match written {
        Err(kube::Error::Api(status)) if status.is_conflict() => Ok(false),
        written => written.map(|_| true),
    }
}

fn as_poolguard() -> kube::api::PostParams {
    kube::api::PostParams { field_manager: Some("poolguard".into()), dry_run: false }
}
