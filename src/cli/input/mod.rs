//! Where commands get their policy and their objects.

mod client;
mod cluster;
mod files;
mod folder;
mod git;
mod kubeconfig;
mod kustomization;
mod left_out;
mod oidc;
mod proxy;

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub use client::{client_for, destination};
pub use cluster::ClusterArguments;
pub use files::{FileLocation, read_manifests, read_snapshots};
pub use folder::Exclusions;
pub use kubeconfig::{in_cluster_config, is_in_a_pod, read_kubeconfig};
pub use left_out::{LeftOutFile, describe_left_out};

use crate::api::names;
use crate::policy::{MAX_POLICY_BYTES, Policy};

#[derive(clap::Args)]
pub struct PolicyArguments {
    /// The placement policy, in YAML or JSON. check and audit default to the built-in one
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,

    #[command(flatten)]
    pub install_namespace: InstallNamespace,
}

#[derive(clap::Args)]
pub struct InstallNamespace {
    /// The namespace that poolguard is installed in, which is exempt
    #[arg(long, value_name = "NAME", value_parser = dns_label, default_value = "poolguard")]
    pub poolguard_namespace: String,
}

impl PolicyArguments {
    /// The built-in policy if no file is named. A bad one is a [`crate::policy::PolicyError`].
    pub fn load(&self) -> Result<Policy> {
        let mut policy = match &self.policy {
            None => Policy::built_in()?,
            Some(path) => {
                let mut bytes = Vec::new();
                File::open(path)
                    .and_then(|file| file.take(MAX_POLICY_BYTES as u64 + 1).read_to_end(&mut bytes))
                    .with_context(|| format!("cannot read {}", path.display()))?;
                Policy::parse(&path.display().to_string(), &bytes)?
            }
        };
        policy.exempt(&self.install_namespace.poolguard_namespace);
        Ok(policy)
    }
}

pub fn dns_label(text: &str) -> Result<String, &'static str> {
    names::is_dns_label(text)
        .then(|| text.to_owned())
        .ok_or("use only lower-case letters, digits and '-'")
}
