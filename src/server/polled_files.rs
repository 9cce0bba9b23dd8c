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
type ReadResult<const N: usize> = Result<[Vec<u8>; N], String>;

/// Files that are read together, such as a certificate and its key.
pub struct PolledFiles<const N: usize> {
    paths: [PathBuf; N],
    last_reported: ReadResult<N>,
}

impl<const N: usize> PolledFiles<N> {
    /// Reads the files for the first time, and returns their contents too.
    pub fn open(paths: [PathBuf; N]) -> Result<(Self, [Vec<u8>; N])> {
        let contents = read_all(&paths).map_err(|error| anyhow!(error))?;
        Ok((Self { paths, last_reported: Ok(contents.clone()) }, contents))
    }

    /// Waits for new contents that stay the same for two polls. A file that is half written may well
    /// be a valid but weaker policy.
    pub async fn changed(&mut self) -> Result<[Vec<u8>; N]> {
        // A pipe cannot be read a second time.
        if self.paths.iter().any(|path| path.metadata().is_ok_and(|metadata| !metadata.is_file())) {
            return std::future::pending().await;
        }
        let mut previous = None;
        loop {
            sleep(INTERVAL).await;
            let contents = read_all(&self.paths);
            if contents != self.last_reported && previous.as_ref() == Some(&contents) {
                self.last_reported = contents.clone();
                return contents.map_err(|error| anyhow!(error));
            }
            previous = Some(contents);
        }
    }
}

fn read_all<const N: usize>(paths: &[PathBuf; N]) -> ReadResult<N> {
    let mut contents = [const { Vec::new() }; N];
    for (path, bytes) in paths.iter().zip(&mut contents) {
        read(path, bytes).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    }
    Ok(contents)
}

fn read(path: &Path, bytes: &mut Vec<u8>) -> std::io::Result<usize> {
    File::open(path)?.take(MAX_BYTES).read_to_end(bytes)
}
