//! Objects from a cluster that is found as kubectl finds it, or from a snapshot of one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::{dns_label, read_snapshots};
use crate::api::ObjectKind;
use crate::snapshot::{ClusterSnapshot, list};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "The cluster")]
pub struct ClusterArguments {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's own cluster]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The namespace to look in. init covers all of them regardless
    #[arg(short, long, value_name = "NAME", value_parser = dns_label)]
    namespace: Option<String>,

    /// Read the output of `kubectl get ... -o yaml|json` instead of a cluster; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context"])]
    snapshot: Vec<PathBuf>,
}

impl ClusterArguments {
    /// Reads every object of these kinds, showing progress on a terminal. There must be a node.
    pub fn read(&self, kinds: &[ObjectKind]) -> Result<ClusterSnapshot> {
        let style =
            ProgressStyle::with_template("{spinner} Reading {msg}: {human_pos} objects so far")?;
        let progress =
            ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        if self.snapshot.is_empty() {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            return runtime.block_on(self.list(kinds, &progress));
        }
        let mut snapshot = ClusterSnapshot::new(self.namespace.as_deref().unwrap_or("default"));
        progress.set_message("the snapshot");
        read_snapshots(&self.snapshot, kinds, &mut snapshot, &progress)?;
        let plurals = itertools::join(kinds.iter().map(|kind| kind.plural()), ",");
        ensure!(
            !snapshot.hosts.is_empty(),
            "the snapshot holds no nodes. Take it with: kubectl get {plurals} --all-namespaces -o json"
        );
        Ok(snapshot)
    }

    /// The one namespace to report on, if one was named. A typo must not pass for an all-clear.
    pub fn only_namespace(&self, snapshot: &ClusterSnapshot) -> Result<Option<&str>> {
        let Some(only_namespace) = self.namespace.as_deref() else { return Ok(None) };
        ensure!(
            snapshot.namespaces().any(|known| known == only_namespace),
            "there is no namespace \"{only_namespace}\""
        );
        Ok(Some(only_namespace))
    }

    async fn list(&self, kinds: &[ObjectKind], progress: &ProgressBar) -> Result<ClusterSnapshot> {
        let mut config = self.config().await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let mut snapshot =
            ClusterSnapshot::new(self.namespace.as_ref().unwrap_or(&config.default_namespace));
        // Errors name the server, without any user and password in its URL.
        let address = config
            .cluster_url
            .authority()
            .map(|authority| authority.as_str().rsplit('@').take(1).collect::<String>());
        let address = address.unwrap_or_default();
        let client = Client::try_from(config)
            .map_err(|error| anyhow!("cannot connect to the cluster at {address}: {error}"))?;
        for &kind in kinds {
            progress.set_message(kind.plural());
            let listed =
                list(&client, kind, &mut snapshot, |count| progress.inc(count as u64)).await;
            listed.with_context(|| {
                format!("cannot list {} in the cluster at {address}", kind.plural())
            })?;
        }
        Ok(snapshot)
    }

    async fn config(&self) -> Result<Config> {
        if let Some(path) = &self.kubeconfig {
            return read_kubeconfig(path, self.context.clone()).await;
        }
        let config = match self.context.clone() {
            None => Config::infer().await.map_err(|error| anyhow!(error).root_cause().to_string()),
            context => Config::from_kubeconfig(&KubeConfigOptions {
                context,
                ..KubeConfigOptions::default()
            })
            .await
            .map_err(|error| error.to_string()),
        };
        config.map_err(|cause| {
            anyhow!("found no cluster: {}. Give --kubeconfig or --snapshot", first_line(&cause))
        })
    }
}

pub async fn read_kubeconfig(path: &Path, context: Option<String>) -> Result<Config> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config =
        async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
    config.await.map_err(|cause| {
        anyhow!("cannot use the kubeconfig {}: {}", path.display(), first_line(&cause.to_string()))
    })
}

/// An error's later lines may quote the kubeconfig, which holds credentials.
fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
