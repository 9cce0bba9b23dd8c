//! Keeps the pools' nodes tainted.

mod missing_taints;
mod node_writer;
mod taint_keeper;

use std::pin::pin;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use tokio::time::{Instant, sleep_until};

use super::Policies;
use crate::api::{NodeSpec, ObjectKind, PartialObject};
use crate::cache::{WatchStatus, discovery};
use crate::metrics::METRICS;
use crate::server::{Lifecycle, StartupStep};
use node_writer::NodeWriter;
use taint_keeper::TaintKeeper;

/// Enough to taint a few hundred nodes a second, and little load on an API server.
const MAX_WRITES_AT_ONCE: usize = 16;

/// Feeds the keeper each change to the policy or a node, and makes the writes that it asks for.
pub async fn keep(client: Client, mut policies: Policies, lifecycle: &Lifecycle) {
    let mut keeper = TaintKeeper::new(policies.borrow_and_update().policy.clone());
    let watch_status = WatchStatus::new("nodes");
    let all_nodes = |client| {
        Api::<PartialObject<NodeSpec>>::all_with(
            client,
            &discovery::built_in_resource(ObjectKind::Node),
        )
    };
    let mut nodes = pin!(watch_status.events(client.clone(), all_nodes, Config::default()));
    let (writer, mut writes) = (NodeWriter::new(client), FuturesUnordered::new());
    loop {
        let (due, next_due) = keeper.take_due(Instant::now(), MAX_WRITES_AT_ONCE - writes.len());
        writes.extend(due.into_iter().map(|write| writer.apply(write)));
        METRICS.nodes_missing_taints.set(keeper.count_missing().try_into().unwrap_or(i64::MAX));
        tokio::select! {
            Ok(()) = policies.changed() => keeper.set_policy(policies.borrow_and_update().policy.clone()),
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
