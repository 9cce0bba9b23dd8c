//! `poolguard controller`, which keeps the pools' nodes tainted. It is a process of its own, so that
//! the one which answers reviews cannot write nodes. Admission works without it.

mod missing_taints;
mod node_writer;
mod taint_keeper;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
use futures::stream::{self, FuturesUnordered};
use futures::{Stream, StreamExt};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use tokio::time::{Instant, sleep_until};

use crate::api::{NodeSpec, ObjectKind, PartialObject};
use crate::cache::{WatchStatus, discovery};
use crate::critical_tasks;
use crate::metrics::{METRICS, ProcessRole};
use crate::policy::Policy;
use crate::server::http::{admin, bind};
use crate::server::{Lifecycle, PolicyLoader, PolicyLocation, Signals, StartupStep};
use node_writer::NodeWriter;
use taint_keeper::TaintKeeper;

/// Enough to taint a few hundred nodes a second, and little load on an API server.
const MAX_WRITES_AT_ONCE: usize = 16;

/// How to run the controller.
pub struct ControllerOptions {
    pub admin_listen: SocketAddr,
    pub policy: PolicyLocation,
    pub client: Client,
}

/// Runs until a signal.
pub async fn run(settings: ControllerOptions) -> Result<()> {
    let policy_loader = PolicyLoader::open(settings.policy, None)?;
    let mut signals = Signals::listen()?;
    let socket = bind(settings.admin_listen, "--admin-listen").await?;
    tracing::info!(admin_listen = %socket.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    let lifecycle = Arc::new(Lifecycle::waiting_for([StartupStep::Policy, StartupStep::Watches]));
    critical_tasks::spawn(
        "the probes",
        admin::serve(socket, lifecycle.clone(), ProcessRole::Controller),
    );
    let taints = keep_taints(settings.client, policy_loader, &lifecycle);
    tokio::select! {
        () = critical_tasks::run_critical("the taints", taints) => Ok(()),
        error = critical_tasks::failure() => Err(error),
        _ = signals.next() => Ok(()),
    }
}

/// Feeds the keeper each change to the policy or a node, and makes the writes that it asks for.
async fn keep_taints(client: Client, mut policy_loader: PolicyLoader, lifecycle: &Lifecycle) {
    let mut keeper = TaintKeeper::new(policy_loader.next_valid().await.0);
    lifecycle.complete(StartupStep::Policy);
    let watch_status = WatchStatus::new("nodes");
    let all_nodes = |client| {
        Api::<PartialObject<NodeSpec>>::all_with(
            client,
            &discovery::built_in_resource(ObjectKind::Node),
        )
    };
    let mut policies = pin!(later_policies(policy_loader));
    let mut nodes = pin!(watch_status.events(client.clone(), all_nodes, Config::default()));
    let (writer, mut writes) = (NodeWriter::new(client), FuturesUnordered::new());
    loop {
        let (due, next_due) = keeper.take_due(Instant::now(), MAX_WRITES_AT_ONCE - writes.len());
        writes.extend(due.into_iter().map(|write| writer.apply(write)));
        METRICS.nodes_missing_taints.set(keeper.count_missing().try_into().unwrap_or(i64::MAX));
        tokio::select! {
            Some(policy) = policies.next() => keeper.set_policy(policy),
            event = nodes.next() => {
                let Some(event) = event else { return };
                if matches!(event, Event::InitDone) {
                    lifecycle.complete(StartupStep::Watches);
                }
                keeper.observe(event);
            }
            Some((node, outcome)) = writes.next() => keeper.finish(&node, outcome),
            () = sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => {}
        }
    }
}

fn later_policies(loader: PolicyLoader) -> impl Stream<Item = Policy> {
    stream::unfold(loader, async |mut loader| Some((loader.next_valid().await.0, loader)))
}
