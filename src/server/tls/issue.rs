//! Makes a CA, and serving certificates from it.

use std::ops::Range;
use std::time::SystemTime;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, Error, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyUsagePurpose,
};

use super::KeyPair;

/// A self-signed CA that can sign only leaf certificates.
pub fn ca(validity: Range<SystemTime>) -> Result<KeyPair, Error> {
    let mut params = params("poolguard CA", &[], validity)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = rcgen::KeyPair::generate()?;
    Ok(KeyPair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

/// A certificate for these host names or addresses, signed by `ca`.
pub fn serving_certificate(
    hosts: &[&str],
    validity: Range<SystemTime>,
    ca: &KeyPair,
) -> Result<KeyPair, Error> {
    let mut params = params("poolguard", hosts, validity)?;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let issuer = Issuer::from_ca_cert_pem(&ca.certificate, rcgen::KeyPair::from_pem(&ca.key)?)?;
    let key = rcgen::KeyPair::generate()?;
    Ok(KeyPair { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

fn params(
    name: &str,
    hosts: &[&str],
    validity: Range<SystemTime>,
) -> Result<CertificateParams, Error> {
    let mut params =
        CertificateParams::new(Vec::from_iter(hosts.iter().map(|host| host.to_string())))?;
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (validity.start.into(), validity.end.into());
    Ok(params)
}
