//! `poolguard serve`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use kube::{Api, Client, Config};

use super::input::{dns_label, read_kubeconfig};
use super::log::{LogFormat, LogGuard};
use crate::api::names;
use crate::server::tls::{KeyPairFiles, TlsFiles, development_pair};
use crate::server::{self, Install, PolicyLocation, Settings, Webhooks};

const DEVELOPMENT_FOLDER: &str = "certs";
const INSTALLED_HEADING: &str = "Installed in a cluster";
/// Bounds memory, since each thread may be parsing the largest review. Four threads answer more
/// reviews than an API server sends.
const MAX_THREADS: usize = 4;

#[derive(clap::Args)]
pub struct ServeArguments {
    /// The placement policy, in YAML or JSON [default: the built-in policy]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Where to serve /mutate and /validate, over HTTPS
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,

    /// Where to serve /healthz, /readyz and /metrics, over plain HTTP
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
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    namespace: Option<String>,

    /// How long to go on answering after SIGTERM, while the pod leaves its Service
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    drain_seconds: u16,

    /// Watch the policy in this ConfigMap, under the key policy.yaml
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with = "policy", help_heading = INSTALLED_HEADING)]
    policy_configmap: Option<String>,

    /// Make, share and renew the certificate in this Secret
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with = "tls_cert", help_heading = INSTALLED_HEADING)]
    tls_secret: Option<String>,

    /// Keep the rules, conditions and caBundle of the two webhook configurations of this name
    #[arg(long, value_name = "NAME", value_parser = object_name, requires = "policy_configmap", help_heading = INSTALLED_HEADING)]
    webhook_configuration: Option<String>,

    /// The Service through which the API server calls
    #[arg(long, value_name = "NAME", value_parser = dns_label, default_value = "poolguard", help_heading = INSTALLED_HEADING)]
    service: String,

    /// A scheduler whose bindings are not checked; may be repeated
    #[arg(long, value_name = "USER", default_value = "system:kube-scheduler", help_heading = INSTALLED_HEADING)]
    trusted_scheduler: Vec<String>,
}

pub fn run(arguments: ServeArguments) -> Result<()> {
    let is_in_a_pod =
        arguments.kubeconfig.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let _log = LogGuard::start(if is_in_a_pod || arguments.policy_configmap.is_some() {
        LogFormat::Json
    } else {
        LogFormat::Text
    });
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(async { server::run(settings(arguments, is_in_a_pod).await?).await })
}

async fn settings(arguments: ServeArguments, is_in_a_pod: bool) -> Result<Settings> {
    let config = match &arguments.kubeconfig {
        Some(path) => Some(read_kubeconfig(path, arguments.context).await?),
        None if is_in_a_pod => Some(
            Config::incluster()
                .context("cannot use this pod's service account; mount its token")?,
        ),
        None => None,
    };
    // poolguard's namespace is exempt, and a kubeconfig's default one usually holds applications.
    let pod_namespace =
        config.as_ref().filter(|_| is_in_a_pod).map(|config| config.default_namespace.clone());
    let own_namespace = arguments.namespace.or(pod_namespace);
    let client =
        config.map(Client::try_from).transpose().context("cannot set up the cluster's client")?;
    let client_and_namespace = |flag| {
        client.clone().zip(own_namespace.clone()).with_context(|| {
            format!("{flag} needs a cluster; run in a pod, or give --kubeconfig and --namespace")
        })
    };

    let policy = match (&arguments.policy_configmap, arguments.policy) {
        (Some(name), _) => {
            let (client, namespace) = client_and_namespace("--policy-configmap")?;
            PolicyLocation::ConfigMap(Box::new(Api::namespaced(client, &namespace)), name.clone())
        }
        (None, Some(path)) => PolicyLocation::File(path),
        (None, None) => PolicyLocation::BuiltIn,
    };
    let key_pair = match arguments.tls_cert.zip(arguments.tls_key) {
        Some((certificate, key)) => Some(KeyPairFiles { certificate, key }),
        None if arguments.tls_secret.is_some() => None,
        None => Some(development_pair(Path::new(DEVELOPMENT_FOLDER))?),
    };
    let webhooks = arguments.webhook_configuration.zip(arguments.policy_configmap).map(
        |(name, policy_config_map)| Webhooks {
            name,
            policy_config_map,
            trusted_schedulers: arguments.trusted_scheduler,
        },
    );
    let writes_to_cluster = arguments.tls_secret.is_some() || webhooks.is_some();
    let install = writes_to_cluster.then(|| client_and_namespace("--tls-secret")).transpose()?.map(
        |(client, namespace)| Install {
            client,
            namespace,
            service: arguments.service,
            tls_secret: arguments.tls_secret,
            webhooks,
        },
    );
    Ok(Settings {
        listen: arguments.listen,
        admin_listen: arguments.admin_listen,
        policy,
        own_namespace,
        tls_files: TlsFiles { key_pair, client_ca: arguments.client_ca },
        client,
        install,
        drain_time: Duration::from_secs(arguments.drain_seconds.into()),
    })
}

fn object_name(text: &str) -> Result<String, &'static str> {
    names::is_dns_subdomain(text)
        .then(|| text.to_owned())
        .ok_or("use only lower-case letters, digits, '-' and '.'")
}
