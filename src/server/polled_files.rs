//! Notices when files change. Polling sees a symlink swap, as in a mounted Secret, like any edit.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use tokio::time::{Duration, sleep};

use crate::policy::MAX_POLICY_BYTES;

const INTERVAL: Duration = Duration::from_millis(250);
/// Just enough to see that a policy is too long, and far more than any certificate chain.
const MAX_BYTES: u64 = MAX_POLICY_BYTES as u64 + 1;

/// The contents of each file, or why one cannot be read.
type Reading<const N: usize> = Result<[Vec<u8>; N], String>;

pub struct PolledFiles<const N: usize> {
    paths: [PathBuf; N],
    reported: Reading<N>,
}

impl<const N: usize> PolledFiles<N> {
    /// Also returns what the files hold now.
    pub fn open(paths: [PathBuf; N]) -> Result<(Self, [Vec<u8>; N])> {
        let contents = read_all(&paths).map_err(|error| anyhow!(error))?;
        Ok((Self { paths, reported: Ok(contents.clone()) }, contents))
    }

    /// The next contents that hold for two polls. Half of a policy may well be a valid, weaker one.
    pub async fn changed(&mut self) -> Result<[Vec<u8>; N]> {
        // A pipe has been read once and for all.
        if self.paths.iter().any(|path| path.metadata().is_ok_and(|kind| !kind.is_file())) {
            return std::future::pending().await;
        }
        let mut previous = None;
        loop {
            sleep(INTERVAL).await;
            let reading = read_all(&self.paths);
            if reading != self.reported && previous.as_ref() == Some(&reading) {
                self.reported = reading.clone();
                return reading.map_err(|error| anyhow!(error));
            }
            previous = Some(reading);
        }
    }
}

fn read_all<const N: usize>(paths: &[PathBuf; N]) -> Reading<N> {
    let mut contents = [const { Vec::new() }; N];
    for (path, bytes) in paths.iter().zip(&mut contents) {
        read(path, bytes).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    }
    Ok(contents)
}

fn read(path: &Path, bytes: &mut Vec<u8>) -> std::io::Result<usize> {
    File::open(path)?.take(MAX_BYTES).read_to_end(bytes)
}
