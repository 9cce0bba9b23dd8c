//! Objects from a cluster that is found as kubectl finds it, or from a snapshot of one.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube::Config;

use super::kubeconfig::default_config;
use super::{client_for, destination, dns_label, read_kubeconfig, read_snapshots};
use crate::api::{CustomKinds, ObjectKind};
use crate::snapshot::{ClusterSnapshot, list, list_custom};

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
    pub fn read(&self, kinds: &[ObjectKind], custom: &CustomKinds) -> Result<ClusterSnapshot> {
        let style =
            ProgressStyle::with_template("{spinner} Reading {msg}: {human_pos} objects so far")?;
        let progress =
            ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        if self.snapshot.is_empty() {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            return runtime.block_on(self.list(kinds, custom, &progress));
        }
        let mut snapshot = ClusterSnapshot::new(self.namespace.as_deref().unwrap_or("default"));
        snapshot.custom_kinds = custom.clone();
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

    async fn list(
        &self,
        kinds: &[ObjectKind],
        custom: &CustomKinds,
        progress: &ProgressBar,
    ) -> Result<ClusterSnapshot> {
        let mut config = self.config()?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let mut snapshot =
            ClusterSnapshot::new(self.namespace.as_ref().unwrap_or(&config.default_namespace));
        let destination = destination(&config);
        let client =
            client_for(config).with_context(|| format!("cannot connect to {destination}"))?;
        for &kind in kinds {
            progress.set_message(kind.plural());
            let listed =
                list(&client, kind, &mut snapshot, |count| progress.inc(count as u64)).await;
            listed.with_context(|| format!("cannot list {} in {destination}", kind.plural()))?;
        }
        snapshot.custom_kinds = custom.clone();
        progress.set_message("custom workloads");
        list_custom(&client, &mut snapshot, |count| progress.inc(count as u64)).await;
        Ok(snapshot)
    }

    fn config(&self) -> Result<Config> {
        match &self.kubeconfig {
            Some(path) => read_kubeconfig(path, self.context.as_deref()),
            None => default_config(self.context.as_deref()),
        }
    }
}
