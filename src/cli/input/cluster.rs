//! Objects from a cluster that is found as kubectl finds it, or from a snapshot of one.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube::Client;
use tokio::runtime::Runtime;

use super::installed::{self, Installation};
use super::kubeconfig::default_config;
use super::{client_for, destination, dns_label, read_kubeconfig, read_snapshots};
use crate::api::{CustomKinds, ObjectKind};
use crate::policy::Policy;
use crate::snapshot::{ClusterSnapshot, Finished, OptionalKind, list, list_custom, list_optional};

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

/// What a command reads. Nodes are always among it.
#[derive(Default)]
pub struct Wanted {
    pub kinds: Vec<ObjectKind>,
    pub optional_kinds: &'static [OptionalKind],
    pub custom_kinds: CustomKinds,
    pub finished_pods: bool,
}

impl Wanted {
    /// All that an audit by this policy reads.
    pub fn everything_for(policy: &Policy) -> Self {
        Self {
            kinds: ObjectKind::all().collect(),
            optional_kinds: OptionalKind::ALL,
            custom_kinds: policy.workloads.clone(),
            finished_pods: true,
        }
    }
}

/// A cluster or a snapshot that is ready to be read. What to read may depend on the installed policy.
pub struct ClusterSource<'a> {
    files: &'a [PathBuf],
    live: Option<LiveCluster>,
    snapshot: ClusterSnapshot,
    progress: ProgressBar,
}

struct LiveCluster {
    client: Client,
    destination: String,
    runtime: Runtime,
}

impl ClusterArguments {
    /// Whether any of these flags was given.
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some()
            || self.context.is_some()
            || self.namespace.is_some()
            || !self.snapshot.is_empty()
    }

    /// Lists a live cluster's nodes at once, so that a cluster which is out of reach fails here.
    pub fn open(&self) -> Result<ClusterSource<'_>> {
        let style =
            ProgressStyle::with_template("{spinner} Reading {msg}: {human_pos} objects so far")?;
        let progress =
            ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let in_namespace =
            |default| ClusterSnapshot::new(self.namespace.as_deref().unwrap_or(default));
        if !self.snapshot.is_empty() {
            return Ok(ClusterSource {
                files: &self.snapshot,
                live: None,
                snapshot: in_namespace("default"),
                progress,
            });
        }
        let mut config = match &self.kubeconfig {
            Some(path) => read_kubeconfig(path, self.context.as_deref())?,
            None => default_config(self.context.as_deref())?,
        };
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let mut snapshot =
            ClusterSnapshot::new(self.namespace.as_ref().unwrap_or(&config.default_namespace));
        let (destination, runtime) = (
            destination(&config),
            tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        );
        let client = runtime
            .block_on(async { client_for(config) })
            .with_context(|| format!("cannot connect to {destination}"))?;
        let live = LiveCluster { client, destination, runtime };
        live.list(ObjectKind::Node, &mut snapshot, &progress)?;
        Ok(ClusterSource { files: &[], live: Some(live), snapshot, progress })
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
}

impl ClusterSource<'_> {
    /// Looks for poolguard, in `namespace` if one is given. `None` for a snapshot.
    pub(super) fn installation(&self, namespace: Option<&str>) -> Option<Installation> {
        let LiveCluster { client, runtime, .. } = self.live.as_ref()?;
        Some(runtime.block_on(installed::find(client, namespace)))
    }

    /// Reads the objects, showing progress on a terminal.
    pub fn read(self, wanted: Wanted) -> Result<ClusterSnapshot> {
        let Self { files, live, mut snapshot, progress } = self;
        snapshot.custom_kinds = wanted.custom_kinds;
        snapshot.finished = wanted.finished_pods.then(Finished::default);
        let Some(live) = live else {
            progress.set_message("the snapshot");
            read_snapshots(files, &wanted.kinds, &mut snapshot, &progress)?;
            let plurals = itertools::join(wanted.kinds.iter().map(|kind| kind.plural()), ",");
            ensure!(
                !snapshot.hosts.is_empty(),
                "the snapshot holds no nodes. Take it with: kubectl get {plurals} --all-namespaces -o json"
            );
            return Ok(snapshot);
        };
        for kind in wanted.kinds.into_iter().filter(|kind| *kind != ObjectKind::Node) {
            live.list(kind, &mut snapshot, &progress)?;
        }
        progress.set_message("volumes, NodePools and custom workloads");
        let count = |count| progress.inc(count as u64);
        for &kind in wanted.optional_kinds {
            live.runtime.block_on(list_optional(&live.client, kind, &mut snapshot, count));
        }
        live.runtime.block_on(list_custom(&live.client, &mut snapshot, count));
        Ok(snapshot)
    }
}

impl LiveCluster {
    fn list(
        &self,
        kind: ObjectKind,
        snapshot: &mut ClusterSnapshot,
        progress: &ProgressBar,
    ) -> Result<()> {
        progress.set_message(kind.plural());
        let listed = self
            .runtime
            .block_on(list(&self.client, kind, snapshot, |count| progress.inc(count as u64)));
        listed.with_context(|| format!("cannot list {} in {}", kind.plural(), self.destination))
    }
}
