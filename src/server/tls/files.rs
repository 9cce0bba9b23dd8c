//! Certificates from files, reloaded when they change.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{KeyPair, ServingTls};
use crate::critical_tasks;
use crate::metrics::METRICS;
use crate::server::polled_files::{PolledFiles, read_each};

/// Where a certificate chain and its key are.
#[derive(Clone, Debug)]
pub struct KeyPairFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The parts of the TLS settings that come from files.
pub struct TlsFiles {
    pub key_pair: Option<KeyPairFiles>,
    pub client_ca: Option<PathBuf>,
}

impl TlsFiles {
    /// Loads the files, and reloads them when they change. A failed reload keeps the last good ones.
    pub fn load_and_watch(self) -> Result<Arc<ServingTls>> {
        let tls = Arc::new(ServingTls::default());
        if let Some(path) = self.client_ca {
            let error_context = format!("cannot use {} as the client CA", path.display());
            apply_on_change(&tls, [path], error_context, |tls, [bundle]| {
                tls.require_client_ca(&bundle)
            })?;
        }
        if let Some(KeyPairFiles { certificate, key }) = self.key_pair {
            let error_context =
                format!("cannot serve {} with {}", certificate.display(), key.display());
            apply_on_change(&tls, [certificate, key], error_context, |tls, contents| {
                let [certificate, key] =
                    contents.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
                tls.set_key_pair(KeyPair { certificate, key })
            })?;
        }
        Ok(tls)
    }
}

/// Calls `apply` with the contents of the files, at once and after each change.
fn apply_on_change<const N: usize>(
    tls: &Arc<ServingTls>,
    paths: [PathBuf; N],
    error_context: String,
    apply: fn(&ServingTls, [Vec<u8>; N]) -> Result<()>,
) -> Result<()> {
    let (mut files, first) = PolledFiles::open(paths.into(), read_each::<N>)?;
    apply(tls, first).context(error_context.clone())?;
    let tls = tls.clone();
    critical_tasks::spawn("the certificate files", async move {
        loop {
            match files
                .changed()
                .await
                .and_then(|contents| apply(&tls, contents).context(error_context.clone()))
            {
                Ok(()) => tracing::info!("certificate reloaded"),
                Err(error) => {
                    METRICS.certificate_errors.inc();
                    tracing::error!(
                        error = format!("{error:#}"),
                        "certificate not reloaded, keeping the last good one"
                    );
                }
            }
        }
    });
    Ok(())
}
