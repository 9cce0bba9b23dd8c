//! `poolguard serve`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::input::dns_label;
use super::process::{INSTALLED_HEADING, ProcessArguments, object_name};
use crate::server::tls::{KeyPairFiles, TlsFiles, development_pair};
use crate::server::{self, Install, Settings, Webhooks};

const DEVELOPMENT_FOLDER: &str = "certs";
/// Bounds memory, since each thread may be parsing the largest review. Four threads answer more
/// reviews than an API server sends.
const MAX_THREADS: usize = 4;

#[derive(clap::Args)]
pub struct ServeArguments {
    /// Where to serve /mutate and /validate, over HTTPS
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,

    /// The serving certificate chain, in PEM [default: a development one, made in certs/]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The serving certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Accept only clients with a certificate from this CA, in PEM
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,

    /// How long to go on answering after SIGTERM, while the pod leaves its Service
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    drain_seconds: u16,

    #[command(flatten)]
    process: ProcessArguments,

    /// Make, share and renew the certificate in this Secret
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with = "tls_cert", help_heading = INSTALLED_HEADING)]
    tls_secret: Option<String>,

    /// Keep the rules, conditions and caBundle of the two webhook configurations of this name
    #[arg(long, value_name = "NAME", value_parser = object_name, requires = "policy_configmap", help_heading = INSTALLED_HEADING)]
    webhook_configuration: Option<String>,

    /// Route from this mutating configuration, whose name sorts after other webhooks'
    #[arg(long, value_name = "NAME", value_parser = object_name, requires = "webhook_configuration", help_heading = INSTALLED_HEADING)]
    last_webhook_configuration: Option<String>,

    /// The Service through which the API server calls
    #[arg(long, value_name = "NAME", value_parser = dns_label, default_value = "poolguard", help_heading = INSTALLED_HEADING)]
    service: String,

    /// A scheduler that honours taints and affinity, so that its bindings may fail open; may be repeated
    #[arg(long, value_name = "USER", default_value = "system:kube-scheduler", help_heading = INSTALLED_HEADING)]
    trusted_scheduler: Vec<String>,
}

pub fn run(arguments: ServeArguments) -> Result<()> {
    let _log = arguments.process.start_log();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(async { server::run(settings(arguments).await?).await })
}

async fn settings(arguments: ServeArguments) -> Result<Settings> {
    let cluster = arguments.process.connect().await?;
    let policy = arguments.process.policy_location(&cluster)?;
    let key_pair = match arguments.tls_cert.zip(arguments.tls_key) {
        Some((certificate, key)) => Some(KeyPairFiles { certificate, key }),
        None if arguments.tls_secret.is_some() => None,
        None => Some(development_pair(Path::new(DEVELOPMENT_FOLDER))?),
    };
    let webhooks = arguments.webhook_configuration.zip(arguments.process.policy_configmap).map(
        |(name, policy_config_map)| Webhooks {
            name,
            last_name: arguments.last_webhook_configuration,
            policy_config_map,
            trusted_schedulers: arguments.trusted_scheduler,
        },
    );
    let writes_to_cluster = arguments.tls_secret.is_some() || webhooks.is_some();
    let install = writes_to_cluster.then(|| cluster.required_by("--tls-secret")).transpose()?.map(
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
        admin_listen: arguments.process.admin_listen,
        policy,
        own_namespace: cluster.own_namespace,
        tls_files: TlsFiles { key_pair, client_ca: arguments.client_ca },
        client: cluster.client,
        install,
        drain_time: Duration::from_secs(arguments.drain_seconds.into()),
    })
}
