//! Notices when files change. Polling sees a symlink swap, as in a mounted Secret, like any edit.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tokio::time::{Duration, sleep};

use crate::policy::MAX_POLICY_BYTES;

const INTERVAL: Duration = Duration::from_millis(250);
/// Just enough to see that a policy is too long, and far more than any certificate chain.
const MAX_BYTES: u64 = MAX_POLICY_BYTES as u64 + 1;

/// Files that are read together, such as a certificate and its key.
pub struct PolledFiles<T> {
    paths: Vec<PathBuf>,
    read: fn(&[PathBuf]) -> Result<T>,
    /// Their contents, or why one could not be read.
    last_reported: Result<T, String>,
}

impl<T: Clone + PartialEq> PolledFiles<T> {
    /// Reads the files for the first time, and returns their contents too.
    pub fn open(paths: Vec<PathBuf>, read: fn(&[PathBuf]) -> Result<T>) -> Result<(Self, T)> {
        let contents = read(&paths)?;
        Ok((Self { paths, read, last_reported: Ok(contents.clone()) }, contents))
    }

    /// Waits for new contents that stay the same for two polls. A file that is half written may well
    /// be a valid but weaker policy.
    pub async fn changed(&mut self) -> Result<T> {
        // A pipe cannot be read a second time.
        if self.paths.iter().any(|path| {
            path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
        }) {
            return std::future::pending().await;
        }
        let mut previous = None;
        loop {
            sleep(INTERVAL).await;
            let contents = (self.read)(&self.paths).map_err(|error| format!("{error:#}"));
            if contents != self.last_reported && previous.as_ref() == Some(&contents) {
                self.last_reported = contents.clone();
                return contents.map_err(|error| anyhow!(error));
            }
            previous = Some(contents);
        }
    }
}

/// The contents of each of the first `N` files.
pub fn read_each<const N: usize>(paths: &[PathBuf]) -> Result<[Vec<u8>; N]> {
    let mut contents = [const { Vec::new() }; N];
    for (path, bytes) in paths.iter().zip(&mut contents) {
        *bytes = read_file(path)?;
    }
    Ok(contents)
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
    read.map(|_| bytes).with_context(|| format!("cannot read {}", path.display()))
}
