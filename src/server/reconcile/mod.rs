//! Writes what the manifests leave out: the certificate Secret's contents, and the webhook
//! configurations' `rules`, `matchConditions` and `caBundle`.
//!
//! Every replica does the same, with no leader. Each write names the resourceVersion that it was
//! based on, so of two replicas that race, one wins and the other follows.

mod configuration;
mod entries;
mod ownership;
mod registration;
mod secret;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use kube::Client;
use tokio::time::{Instant, sleep, timeout};

use super::lifecycle::{Lifecycle, StartupStep};
use super::tls::{CertBundle, KeyPair, ServingTls};
use crate::cache::{ClusterCache, api_clock};
use crate::metrics::METRICS;
use configuration::ConfigurationState;
use registration::{Registration, Trust};
use secret::CertSecret;

/// The longest time between two rounds. Expiry is checked against the wall clock in each, since
/// one long timer would stop while the machine sleeps.
const RESYNC_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two rounds, which bounds the writes if something else undoes them.
const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_STEP_TIME: Duration = Duration::from_secs(10);
/// Replicas differ for this long as a matter of course, which is no cause for an error in the log.
const ROLLOUT_TIME: Duration = Duration::from_secs(5);
/// Time for every API server to see a new `caBundle` before a certificate depends on it.
const CA_PROPAGATION_TIME: Duration = Duration::from_secs(5);

/// The objects of an installation in a cluster, which the server reconciles.
pub struct Install {
    pub client: Client,
    pub namespace: String,
    /// The Service through which the API server calls. The certificate is issued for its name.
    pub service: String,
    /// The Secret that holds the certificate. `None` if the certificate comes from files.
    pub tls_secret: Option<String>,
    /// `None` to leave the webhook configurations alone.
    pub webhooks: Option<Webhooks>,
}

/// Which webhook configurations to reconcile, and what their conditions need beside the policy.
pub struct Webhooks {
    /// The name of both the mutating and the validating configuration.
    pub name: String,
    /// The name of a further mutating configuration, which sorts after other webhooks'.
    pub last_name: Option<String>,
    pub policy_config_map: String,
    /// The users whose bindings go to the entry that fails open.
    pub trusted_schedulers: Vec<String>,
}

/// One replica's control loop over the Secret and the webhook configurations.
pub(super) struct Reconciler {
    /// The Service's DNS name.
    host: String,
    tls: Arc<ServingTls>,
    lifecycle: Arc<Lifecycle>,
    cache: Arc<ClusterCache>,
    secret: Option<CertSecret>,
    registration: Option<Registration>,
    /// The Secret's pair, and since when the API server has trusted it.
    trusted_since: Option<(KeyPair, Instant)>,
    out_of_sync_since: Option<Instant>,
}

impl Reconciler {
    pub fn new(
        install: Install,
        tls: Arc<ServingTls>,
        lifecycle: Arc<Lifecycle>,
        cache: Arc<ClusterCache>,
    ) -> Self {
        let Install { client, namespace, service, tls_secret, webhooks } = install;
        Self {
            host: format!("{service}.{namespace}.svc"),
            secret: tls_secret.map(|name| CertSecret::watch(client.clone(), &namespace, &name)),
            registration: webhooks
                .map(|webhooks| Registration::watch(client, &namespace, webhooks)),
            tls,
            lifecycle,
            cache,
            trusted_since: None,
            out_of_sync_since: None,
        }
    }

    /// Runs until the server drains.
    pub async fn run(mut self) {
        let (mut certificate_log, mut registration_log) =
            (ErrorLogDedup::default(), ErrorLogDedup::default());
        while !self.lifecycle.is_draining() {
            if certificate_log
                .run_step("cannot keep the certificate Secret", self.reconcile_certificate())
                .await
                .is_none()
            {
                METRICS.certificate_errors.inc();
            }
            let in_sync = registration_log
                .run_step("cannot keep the webhook configurations", self.reconcile_registration())
                .await;
            METRICS.registration_in_sync.set(i64::from(in_sync == Some(true)));
            sleep(MIN_INTERVAL).await;
            self.next_event().await;
        }
        if let Some(registration) = &mut self.registration {
            registration_log
                .run_step(
                    "cannot release the webhook configurations",
                    registration.release_claims(),
                )
                .await;
        }
    }

    /// Renews what is due in the Secret, and serves the certificate that it holds.
    async fn reconcile_certificate(&mut self) -> Result<()> {
        let Some(secret) = &mut self.secret else { return Ok(()) };
        let (stored, now) = (secret.read().await, api_clock::now());
        let is_in_use =
            self.trusted_since.is_some() && self.tls.key_pair().as_ref() == Some(&stored.server);
        let renewed = stored.renewed(&self.host, now, is_in_use)?;
        let written = if renewed == stored { Ok(()) } else { secret.write(&renewed).await };
        // A stored certificate that is still valid is served even if renewing it has failed.
        if stored.server.key_matches_certificate()
            && stored.server.is_trusted_by(stored.ca_bundle.as_bytes(), &self.host, now)
        {
            self.serve_when_safe(stored, now).await?;
        }
        written
    }

    /// Switches to the Secret's certificate once `caBundle` has trusted it for long enough to reach
    /// every API server. Switches at once if there is no valid certificate to serve meanwhile.
    async fn serve_when_safe(&mut self, stored: CertBundle, now: SystemTime) -> Result<()> {
        let is_trusted = match &mut self.registration {
            Some(registration) => {
                registration.trust_in(&stored.server, &self.host).await != Trust::Untrusted
            }
            None => true,
        };
        let since = self
            .trusted_since
            .take()
            .filter(|(pair, _)| *pair == stored.server)
            .map_or_else(Instant::now, |(_, since)| since);
        self.trusted_since = is_trusted.then(|| (stored.server.clone(), since));

        let serving = self.tls.key_pair();
        let can_wait = serving
            .as_ref()
            .is_some_and(|pair| pair.is_trusted_by(stored.ca_bundle.as_bytes(), &self.host, now));
        if serving.as_ref() != Some(&stored.server)
            && (!can_wait || is_trusted && since.elapsed() >= CA_PROPAGATION_TIME)
        {
            self.tls.set_key_pair(stored.server)?;
            tracing::info!("serving the Secret's certificate");
            self.lifecycle.complete(StartupStep::Certificate);
        }
        Ok(())
    }

    /// Returns whether the webhook configurations were already in sync. Writes nothing until this
    /// replica can answer reviews.
    async fn reconcile_registration(&mut self) -> Result<bool> {
        let Some(registration) = &mut self.registration else { return Ok(true) };
        let (Some(pair), Some((conditions, revision))) =
            (self.tls.key_pair(), self.cache.match_conditions())
        else {
            return Ok(false);
        };
        let state = registration.reconcile(&conditions, &revision, self.secret.as_ref()).await?;
        let is_trusted = registration.trust_in(&pair, &self.host).await == Trust::Trusted;
        if state != ConfigurationState::Written && is_trusted {
            self.lifecycle.complete(StartupStep::Registration);
        }
        let since = self.out_of_sync_since.take().unwrap_or_else(Instant::now);
        if let ConfigurationState::OutOfSync(why) = &state {
            self.out_of_sync_since = Some(since);
            ensure!(since.elapsed() < ROLLOUT_TIME, "{why}");
        }
        Ok(state == ConfigurationState::InSync && is_trusted)
    }

    /// Waits for a change to a watched object or the policy, or for the next resync.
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
            () = sleep(RESYNC_INTERVAL) => {}
        }
    }
}

/// Logs a failure when it starts or changes, not on each retry.
#[derive(Default)]
struct ErrorLogDedup {
    last_error: Option<String>,
}

impl ErrorLogDedup {
    /// Runs one step within `MAX_STEP_TIME`. `None` if it fails, which is logged as `message`.
    async fn run_step<T>(
        &mut self,
        message: &'static str,
        step: impl Future<Output = Result<T>>,
    ) -> Option<T> {
        let outcome = timeout(MAX_STEP_TIME, step).await.map_err(anyhow::Error::from).flatten();
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if error.is_some() && error != self.last_error {
            tracing::error!(error, "{message}");
        }
        self.last_error = error;
        outcome.ok()
    }
}

/// Whether the write took effect. Losing a race to a write or a deletion is no error: the watch
/// brings the winner's state.
fn won_race<T>(written: kube::Result<T>) -> kube::Result<bool> {
    match written {
        Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => Ok(false),
        written => written.map(|_| true),
    }
}

fn post_params() -> kube::api::PostParams {
    kube::api::PostParams { field_manager: Some("poolguard".into()), dry_run: false }
}
