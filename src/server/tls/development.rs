//! A certificate for trying the webhook on one machine.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::{KeyPairFiles, issue};

const LIFETIME: Duration = Duration::from_hours(24 * 3650);
const HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// The paths of `tls.crt` and `tls.key` in `folder`. If neither exists, makes them and a `ca.crt`.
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
    let now = SystemTime::now();
    let ca = issue::ca(now..now + LIFETIME)?;
    let server = issue::serving_certificate(&HOSTS, now..now + LIFETIME, &ca)?;
    create(&folder.join("ca.crt"), 0o644, &ca.certificate)?;
    create(&files.certificate, 0o644, &server.certificate)?;
    create(&files.key, 0o600, &server.key)?;
    tracing::info!(folder = %folder.display(), "made a development certificate");
    Ok(())
}

fn create(path: &Path, mode: u32, pem: &str) -> Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(pem.as_bytes()))
        .with_context(|| format!("cannot create {}", path.display()))
}
