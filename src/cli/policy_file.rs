//! The `--policy` flag.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

use crate::policy::{MAX_POLICY_BYTES, Policy};

/// The policy in the file, or with no file the built-in one.
pub fn load(path: Option<&Path>) -> Result<Policy> {
    let Some(path) = path else { return Ok(Policy::built_in()?) };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_POLICY_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the policy {}", path.display()))?;
    Ok(Policy::parse(&path.display().to_string(), &bytes)?)
}
