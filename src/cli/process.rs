//! What `serve` and `controller` share: their policy, their cluster and their log.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use kube::Client;

use super::input::{
    client_for, destination, dns_label, in_cluster_config, is_in_a_pod, read_kubeconfig,
};
use super::log::{LogFormat, LogGuard};
use crate::api::names;
use crate::cache::READ_TIMEOUT;
use crate::server::PolicyLocation;

pub const INSTALLED_HEADING: &str = "Installed in a cluster";

#[derive(clap::Args)]
pub struct ProcessArguments {
    /// The placement policy, as a file or a folder of YAML or JSON; may be repeated [default: the built-in policy]
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,

    /// Where to serve /healthz, /readyz and /metrics, over plain HTTP
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    pub admin_listen: SocketAddr,

    /// The cluster to use [default: the pod's own, or none outside a pod]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,

    /// poolguard's own namespace, which is exempt [default: the pod's own, or none outside a pod]
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    namespace: Option<String>,

    /// Watch the policy in this ConfigMap, whose keys are its files
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with = "policy", help_heading = INSTALLED_HEADING)]
    pub policy_configmap: Option<String>,
}

/// The cluster that the process uses, if it has one.
pub struct ClusterAccess {
    pub client: Option<Client>,
    pub own_namespace: Option<String>,
}

impl ProcessArguments {
    /// JSON when installed, and text at a terminal.
    pub fn start_log(&self) -> LogGuard {
        let is_installed = self.is_in_a_pod() || self.policy_configmap.is_some();
        LogGuard::start(if is_installed { LogFormat::Json } else { LogFormat::Text })
    }

    pub async fn connect(&self) -> Result<ClusterAccess> {
        let config = match &self.kubeconfig {
            Some(path) => Some(read_kubeconfig(path, self.context.as_deref())?),
            None if self.is_in_a_pod() => Some(in_cluster_config()?),
            None => None,
        };
        // poolguard's namespace is exempt, and a kubeconfig's default one usually holds applications.
        let pod_namespace = config
            .as_ref()
            .filter(|_| self.is_in_a_pod())
            .map(|config| config.default_namespace.clone());
        let config = config.map(|mut config| {
            config.read_timeout = Some(READ_TIMEOUT);
            config
        });
        Ok(ClusterAccess {
            own_namespace: self.namespace.clone().or(pod_namespace),
            client: config
                .inspect(|config| tracing::info!("using {}", destination(config)))
                .map(client_for)
                .transpose()
                .context("cannot set up the cluster's client")?,
        })
    }

    pub fn policy_location(&self, cluster: &ClusterAccess) -> Result<PolicyLocation> {
        Ok(match (&self.policy_configmap, &self.policy[..]) {
            (Some(name), _) => {
                let (client, namespace) = cluster.required_by("--policy-configmap")?;
                PolicyLocation::ConfigMap { client, namespace, name: name.clone() }
            }
            (None, []) => PolicyLocation::BuiltIn,
            (None, paths) => PolicyLocation::Paths(paths.to_vec()),
        })
    }

    fn is_in_a_pod(&self) -> bool {
        self.kubeconfig.is_none() && is_in_a_pod()
    }
}

impl ClusterAccess {
    /// The client and the namespace, or an error that blames the flag.
    pub fn required_by(&self, flag: &str) -> Result<(Client, String)> {
        self.client.clone().zip(self.own_namespace.clone()).with_context(|| {
            format!("{flag} needs a cluster; run in a pod, or give --kubeconfig and --namespace")
        })
    }
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    names::is_dns_subdomain(text)
        .then(|| text.to_owned())
        .ok_or("use only lower-case letters, digits, '-' and '.'")
}
