//! `poolguard serve`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::log::{Format, Log};
use super::policy_file;
use crate::placement::names;
use crate::server::{self, KeyPairFiles, Settings};

const DEVELOPMENT_FOLDER: &str = "certs";

#[derive(clap::Args)]
pub struct Arguments {
    /// The placement policy, in YAML or JSON [default: the built-in policy]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Where to serve /mutate and /validate, over HTTPS
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,

    /// Where to serve /healthz and /readyz, over plain HTTP
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    admin_listen: SocketAddr,

    /// The serving certificate chain, in PEM [default: a development one, made in certs/]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The serving certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Accept only clients with a certificate from this CA, in PEM
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,

    /// The cluster to read facts from [default: the pod's own, or none outside a pod]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,

    /// poolguard's own namespace, which is exempt [default: the pod's own, or none outside a pod]
    #[arg(long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
}

#[tokio::main]
pub async fn run(arguments: Arguments) -> Result<()> {
    let is_in_a_pod =
        arguments.kubeconfig.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let _log = Log::start(if is_in_a_pod { Format::Json } else { Format::Text });
    let mut policy = policy_file::load(arguments.policy.as_deref())?;

    let config = match &arguments.kubeconfig {
        Some(path) => Some(read_kubeconfig(path, arguments.context).await?),
        None if is_in_a_pod => Some(
            Config::incluster()
                .context("cannot use this pod's service account; mount its token")?,
        ),
        None => None,
    };
    // A kubeconfig's default namespace is usually a tenant's, so it is never taken for our own.
    let of_the_pod =
        config.as_ref().filter(|_| is_in_a_pod).map(|config| config.default_namespace.clone());
    if let Some(namespace) = arguments.namespace.or(of_the_pod) {
        policy.exempt(&namespace);
    }
    let key_pair = match arguments.tls_cert.zip(arguments.tls_key) {
        Some((certificate, key)) => KeyPairFiles { certificate, key },
        None => server::development_pair(Path::new(DEVELOPMENT_FOLDER))?,
    };
    server::run(Settings {
        listen: arguments.listen,
        admin_listen: arguments.admin_listen,
        key_pair,
        client_ca: arguments.client_ca,
        policy,
        client: config
            .map(Client::try_from)
            .transpose()
            .context("cannot set up the cluster's client")?,
    })
    .await
}

fn namespace_name(text: &str) -> Result<String, &'static str> {
    names::is_dns_label(text)
        .then(|| text.to_owned())
        .ok_or("a namespace's name has only lower-case letters, digits and '-'")
}

async fn read_kubeconfig(path: &Path, context: Option<String>) -> Result<Config> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config =
        async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
    config.await.with_context(|| format!("cannot use the kubeconfig {}", path.display()))
}
