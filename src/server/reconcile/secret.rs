//! The Secret through which the replicas share one CA and one certificate.

use anyhow::Result;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};

use super::{as_poolguard, has_won};
use crate::cache::ObjectWatch;
use crate::server::tls::{CertBundle, KeyPair};

const KEYS: [&str; 4] = ["ca.crt", "ca.key", "tls.crt", "tls.key"];

pub struct SharedSecret {
    watched: ObjectWatch<Secret>,
    /// As last read. `None` if it did not exist.
    object: Option<Secret>,
    /// The last CAs that it held.
    authorities: String,
}

impl SharedSecret {
    pub fn watch(client: Client, namespace: &str, name: &str) -> Self {
        Self {
            watched: ObjectWatch::start(Api::namespaced(client, namespace), "secrets", name),
            object: None,
            authorities: String::new(),
        }
    }

    /// A Secret that was deleted or emptied keeps its CAs, so that starting over is a rollover.
    pub async fn stored(&mut self) -> CertBundle {
        self.object = self.watched.latest().await;
        let stored = credentials(self.object.as_ref());
        if !stored.authorities.is_empty() {
            self.authorities = stored.authorities.clone();
        }
        CertBundle { authorities: self.authorities.clone(), ..stored }
    }

    /// Writes over what [`Self::stored`] returned, unless another replica has done so first.
    pub async fn store(&mut self, credentials: &CertBundle) -> Result<()> {
        let ObjectWatch { api, name, .. } = &self.watched;
        let Some(mut secret) = self.object.clone() else {
            // Unlike a POST, an apply can be granted by name. It holds no data, so it cannot race.
            let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
            let empty = Patch::Apply(Secret { metadata, ..Secret::default() });
            api.patch(name, &PatchParams::apply("poolguard-creator"), &empty).await?;
            return Ok(());
        };
        let CertBundle { authorities, authority_key, server } = credentials;
        let values = [authorities, authority_key, &server.certificate, &server.key]
            .map(|pem| ByteString(pem.clone().into()));
        secret.data.get_or_insert_default().extend(KEYS.map(String::from).into_iter().zip(values));
        if has_won(api.replace(name, &as_poolguard(), &secret).await)? {
            tracing::info!("wrote the certificate Secret");
        }
        Ok(())
    }

    /// The CAs to trust, as of [`Self::stored`].
    pub fn bundle(&self) -> &str {
        &self.authorities
    }

    /// Asks the API server itself, so that a slow watch cannot take a new CA back out of `caBundle`.
    pub async fn is_bundle_current(&self) -> Result<bool> {
        let live = self.watched.api.get_opt(&self.watched.name).await?;
        Ok(credentials(live.as_ref()).authorities == self.authorities)
    }

    pub async fn changed(&mut self) {
        self.watched.changed().await;
    }
}

fn credentials(secret: Option<&Secret>) -> CertBundle {
    let read =
        |key| Some(String::from_utf8_lossy(&secret?.data.as_ref()?.get(key)?.0).into_owned());
    let [authorities, authority_key, certificate, key] =
        KEYS.map(|key| read(key).unwrap_or_default());
    CertBundle { authorities, authority_key, server: KeyPair { certificate, key } }
}
