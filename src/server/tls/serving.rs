//! The certificate being served, which can change while the server runs.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::metrics::METRICS;

/// A certificate chain and its private key, in PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
}

impl KeyPair {
    /// Whether the certificate and the key can both be parsed, and belong together.
    pub fn key_matches_certificate(&self) -> bool {
        self.load().is_ok()
    }

    /// Whether a client that trusts the PEM bundle would accept it for the host.
    pub fn is_trusted_by(&self, bundle: &[u8], host: &str, now: SystemTime) -> bool {
        let verify = || -> Result<()> {
            let chain = certificates(self.certificate.as_bytes())?;
            let (leaf, issuers) = chain.split_first().context("no certificate")?;
            let now = UnixTime::since_unix_epoch(now.duration_since(SystemTime::UNIX_EPOCH)?);
            let verifier =
                WebPkiServerVerifier::builder_with_provider(roots(bundle)?, provider()).build()?;
            verifier.verify_server_cert(leaf, issuers, &ServerName::try_from(host)?, &[], now)?;
            Ok(())
        };
        verify().is_ok()
    }

    fn load(&self) -> Result<CertifiedKey> {
        let chain = certificates(self.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .context("there is no PEM private key")?;
        CertifiedKey::from_der(chain, key, &provider())
            .context("the key does not fit the certificate")
    }
}

/// The TLS configuration for new connections. Those already open keep theirs.
#[derive(Default)]
pub struct ServingTls(RwLock<TlsState>);

#[derive(Clone, Default)]
struct TlsState {
    key_pair: Option<KeyPair>,
    client_cas: Option<Arc<RootCertStore>>,
    acceptor: Option<TlsAcceptor>,
}

impl ServingTls {
    /// Serves this pair. On an error the last one stays.
    pub fn set_key_pair(&self, key_pair: KeyPair) -> Result<()> {
        let expiry = validity(&key_pair.certificate)
            .and_then(|period| period.end.duration_since(SystemTime::UNIX_EPOCH).ok());
        self.update(|state| state.key_pair = Some(key_pair))?;
        METRICS.certificate_expiry.set(expiry.unwrap_or_default().as_secs().cast_signed());
        Ok(())
    }

    /// Accepts only clients with a certificate from this PEM bundle.
    pub fn require_client_ca(&self, bundle: &[u8]) -> Result<()> {
        let roots = roots(bundle)?;
        self.update(|state| state.client_cas = Some(roots))
    }

    /// The pair being served.
    pub fn key_pair(&self) -> Option<KeyPair> {
        self.0.read().key_pair.clone()
    }

    /// `None` until there is a pair.
    pub fn acceptor(&self) -> Option<TlsAcceptor> {
        self.0.read().acceptor.clone()
    }

    /// Edits the state and rebuilds the acceptor. On an error nothing changes.
    fn update(&self, edit: impl FnOnce(&mut TlsState)) -> Result<()> {
        let mut state = self.0.write();
        let mut next = state.clone();
        edit(&mut next);
        next.acceptor = next
            .key_pair
            .as_ref()
            .map(|key_pair| acceptor(key_pair, next.client_cas.clone()))
            .transpose()?;
        *state = next;
        Ok(())
    }
}

/// When the first certificate in the PEM text is valid.
pub(super) fn validity(pem: &str) -> Option<Range<SystemTime>> {
    let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
    let period = certificate.validity();
    Some(period.not_before.to_datetime().into()..period.not_after.to_datetime().into())
}

fn acceptor(key_pair: &KeyPair, client_cas: Option<Arc<RootCertStore>>) -> Result<TlsAcceptor> {
    let verifier = match client_cas {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(roots) => WebPkiClientVerifier::builder_with_provider(roots, provider()).build()?,
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(key_pair.load()?)));
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

fn roots(bundle: &[u8]) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    certificates(bundle)?.into_iter().try_for_each(|root| roots.add(root))?;
    Ok(Arc::new(roots))
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .context("a PEM certificate is cut short or damaged")?;
    ensure!(!found.is_empty(), "there is no PEM certificate");
    Ok(found)
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}
