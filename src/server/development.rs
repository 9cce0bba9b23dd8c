//! A certificate for trying the webhook on one machine.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

use super::KeyPairFiles;

const HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// The pair in `folder`, made with a `ca.crt` if the folder has neither half.
pub fn development_pair(folder: &Path) -> Result<KeyPairFiles> {
    let files = KeyPairFiles { certificate: folder.join("tls.crt"), key: folder.join("tls.key") };
    make_if_missing(folder, &files).with_context(|| {
        format!(
            "cannot make a development certificate in {}; give one with --tls-cert and --tls-key",
            folder.display()
        )
    })?;
    Ok(files)
}

fn make_if_missing(folder: &Path, files: &KeyPairFiles) -> Result<()> {
    fs::create_dir_all(folder)?;
    // Two servers that start together must not each write half of a pair.
    let lock = File::open(folder)?;
    lock.lock()?;
    if files.certificate.exists() || files.key.exists() {
        return Ok(());
    }

    // The CA's key is never stored, so trusting `ca.crt` trusts this one certificate.
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "poolguard development CA");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut server = CertificateParams::new(HOSTS.map(String::from))?;
    server.distinguished_name.push(DnType::CommonName, "poolguard");
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;

    create(&folder.join("ca.crt"), 0o644, &authority.pem())?;
    create(&files.certificate, 0o644, &server.signed_by(&key, &authority)?.pem())?;
    create(&files.key, 0o600, &key.serialize_pem())?;
    tracing::info!(folder = %folder.display(), "made a development certificate");
    Ok(())
}

fn create(path: &Path, mode: u32, pem: &str) -> Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(pem.as_bytes()))
        .with_context(|| format!("cannot create {}", path.display()))
}
