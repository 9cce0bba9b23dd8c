//! The Secret through which the replicas share one CA and one certificate.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};

use super::{post_params, won_race};
use crate::cache::ObjectWatch;
use crate::server::tls::{CertBundle, KeyPair};

const KEYS: [&str; 4] = ["ca.crt", "ca.key", "tls.crt", "tls.key"];
/// Renewal takes one write a month, so more than this is a fight.
const MAX_WRITES_A_MINUTE: usize = 6;

/// A watch on the Secret, with what was last read from it.
pub struct CertSecret {
    watch: ObjectWatch<Secret>,
    /// As last read. `None` if it did not exist.
    object: Option<Secret>,
    /// The last CAs that it held.
    ca_bundle: String,
    recent_writes: Vec<Instant>,
}

impl CertSecret {
    pub fn watch(client: Client, namespace: &str, name: &str) -> Self {
        let namespace = namespace.to_owned();
        Self {
            watch: ObjectWatch::start(
                client,
                move |client| Api::namespaced(client, &namespace),
                "secrets",
                name,
            ),
            object: None,
            ca_bundle: String::new(),
            recent_writes: Vec::new(),
        }
    }

    /// What the Secret holds. If it was deleted or emptied, its last CAs are returned, so that they
    /// stay trusted while a new CA is rolled out.
    pub async fn read(&mut self) -> CertBundle {
        self.object = self.watch.latest().await;
        let stored = cert_bundle_in(self.object.as_ref());
        if !stored.ca_bundle.is_empty() {
            self.ca_bundle = stored.ca_bundle.clone();
        }
        CertBundle { ca_bundle: self.ca_bundle.clone(), ..stored }
    }

    /// Writes over what [`Self::read`] returned, unless another replica has done so first.
    pub async fn write(&mut self, bundle: &CertBundle) -> Result<()> {
        let ObjectWatch { api, name, .. } = &self.watch;
        let Some(mut secret) = self.object.clone() else {
            // RBAC can limit an apply to one name, but not a create. The Secret is made empty, so
            // two replicas cannot overwrite each other, and the next round fills it in.
            let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
            let empty = Patch::Apply(Secret { metadata, ..Secret::default() });
            api.patch(name, &PatchParams::apply("poolguard-creator"), &empty).await?;
            return Ok(());
        };
        self.recent_writes.retain(|time| time.elapsed() < Duration::from_secs(60));
        ensure!(
            self.recent_writes.len() < MAX_WRITES_A_MINUTE,
            "something keeps undoing what this replica writes. Look for a replica with another --service or --namespace"
        );
        let CertBundle { ca_bundle, ca_key, server } = bundle;
        let values = [ca_bundle, ca_key, &server.certificate, &server.key]
            .map(|pem| ByteString(pem.clone().into()));
        secret.data.get_or_insert_default().extend(KEYS.map(String::from).into_iter().zip(values));
        if won_race(api.replace(name, &post_params(), &secret).await)? {
            self.recent_writes.push(Instant::now());
            tracing::info!("wrote the certificate Secret");
        }
        Ok(())
    }

    /// The CAs to trust, as of [`Self::read`].
    pub fn ca_bundle(&self) -> &str {
        &self.ca_bundle
    }

    /// Whether the Secret still holds [`Self::ca_bundle`]. Asks the API server, so that a replica with
    /// a slow watch does not take a new CA back out of `caBundle`.
    pub async fn is_ca_bundle_current(&self) -> Result<bool> {
        let live = self.watch.api.get_opt(&self.watch.name).await?;
        Ok(cert_bundle_in(live.as_ref()).ca_bundle == self.ca_bundle)
    }

    pub async fn changed(&mut self) {
        self.watch.changed().await;
    }
}

fn cert_bundle_in(secret: Option<&Secret>) -> CertBundle {
    let read =
        |key| Some(String::from_utf8_lossy(&secret?.data.as_ref()?.get(key)?.0).into_owned());
    let [ca_bundle, ca_key, certificate, key] = KEYS.map(|key| read(key).unwrap_or_default());
    CertBundle { ca_bundle, ca_key, server: KeyPair { certificate, key } }
}
