//! Finds a policy's files, on disk or in a ConfigMap.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use k8s_openapi::api::core::v1::ConfigMap;

use super::polled_files::read_file;
use crate::policy::{MAX_POLICY_BYTES, Policy, PolicyFile};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// A kustomization is how such a folder becomes a ConfigMap, so it is no part of the policy.
fn is_a_policy_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        && path.file_stem().is_some_and(|stem| stem != "kustomization")
}

/// Each file once, with those at any depth in a folder. It stops reading once they are too large together.
pub fn read_paths(paths: &[PathBuf]) -> Result<Vec<PolicyFile>> {
    let (mut files, mut seen, mut size) = (Vec::new(), HashSet::new(), 0);
    for given in paths {
        for path in if given.is_dir() { files_in(given)? } else { vec![given.clone()] } {
            if size <= MAX_POLICY_BYTES
                && seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()))
            {
                let bytes = read_file(&path)?;
                size += bytes.len();
                files.push(PolicyFile { path: path.display().to_string(), bytes });
            }
        }
    }
    Ok(files)
}

/// Hidden files are left out, as are the hidden folders of a mounted ConfigMap.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkBuilder::new(folder)
        .standard_filters(false)
        .hidden(true)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp)
        .build();
    let paths: Result<Vec<_>, _> =
        walk.map(|entry| entry.map(ignore::DirEntry::into_path)).collect();
    let mut paths = paths.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.retain(|path| path.is_file() && is_a_policy_file(path));
    ensure!(!paths.is_empty(), "{} holds no .yaml, .yml or .json file", folder.display());
    Ok(paths)
}

/// The policy in these files and folders. A bad one is a [`crate::policy::PolicyError`].
pub fn parse_paths(paths: &[PathBuf]) -> Result<Policy> {
    Ok(Policy::of_files(read_paths(paths)?)?)
}

/// The policy that a ConfigMap holds.
pub fn parse_config_map(config_map: &ConfigMap) -> Result<Policy> {
    let text = config_map.data.iter().flatten().map(|(key, text)| (key, text.as_bytes()));
    // kubectl files anything that is not UTF-8 under binaryData.
    let binary = config_map.binary_data.iter().flatten().map(|(key, bytes)| (key, &*bytes.0));
    let keys = text
        .chain(binary)
        .filter(|(key, _)| !key.starts_with('.') && is_a_policy_file(Path::new(key)));
    let files: Vec<_> =
        keys.map(|(key, bytes)| PolicyFile { path: key.clone(), bytes: bytes.into() }).collect();
    ensure!(
        !files.is_empty(),
        "the ConfigMap has no key that ends in .yaml, .yml or .json. Put the policy under policy.yaml"
    );
    Ok(Policy::of_files(files)?)
}
