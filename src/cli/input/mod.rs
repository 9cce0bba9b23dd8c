//! Where commands get their policy and their objects.

mod client;
mod cluster;
mod files;
mod folder;
mod git;
mod installed;
mod kubeconfig;
mod kustomization;
mod left_out;
mod oidc;
mod policy;
mod proxy;

pub use client::{client_for, destination};
pub use cluster::{ClusterArguments, Wanted};
pub use files::{FileLocation, read_manifests, read_snapshots};
pub use folder::Exclusions;
pub use kubeconfig::{in_cluster_config, is_in_a_pod, read_kubeconfig};
pub use left_out::{LeftOutFile, describe_left_out};
pub use policy::{InstallNamespace, PolicyArguments, PolicyOrigin};

use crate::api::names;

pub fn dns_label(text: &str) -> Result<String, &'static str> {
    names::is_dns_label(text)
        .then(|| text.to_owned())
        .ok_or("use only lower-case letters, digits and '-'")
}
