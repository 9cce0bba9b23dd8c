//! Certificates from files, reloaded when they change.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{KeyPair, Tls};
use crate::metrics::METRICS;
use crate::server::polled_files::PolledFiles;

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
    /// Loads them now, and keeps them loaded. A later error leaves the last good ones in use.
    pub fn follow(self) -> Result<Arc<Tls>> {
        let tls = Arc::new(Tls::default());
        if let Some(path) = self.client_ca {
            let what = format!("cannot use {} as the client CA", path.display());
            follow(&tls, [path], what, |tls, [bundle]| tls.demand_clients_of(&bundle))?;
        }
        if let Some(KeyPairFiles { certificate, key }) = self.key_pair {
            let what = format!("cannot serve {} with {}", certificate.display(), key.display());
            follow(&tls, [certificate, key], what, |tls, halves| {
                let [certificate, key] =
                    halves.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
                tls.serve(KeyPair { certificate, key })
            })?;
        }
        Ok(tls)
    }
}

fn follow<const N: usize>(
    tls: &Arc<Tls>,
    paths: [PathBuf; N],
    what: String,
    apply: fn(&Tls, [Vec<u8>; N]) -> Result<()>,
) -> Result<()> {
    let (mut files, first) = PolledFiles::open(paths)?;
    apply(tls, first).context(what.clone())?;
    let tls = tls.clone();
    tokio::spawn(async move {
        loop {
            match files
                .changed()
                .await
                .and_then(|contents| apply(&tls, contents).context(what.clone()))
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
