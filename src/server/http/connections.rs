//! The open connections of one listener, and which to close when there are too many.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use itertools::Itertools;
use tokio::task::{AbortHandle, Id, JoinSet};

use crate::metrics::METRICS;

/// How many requests a connection has had answered.
pub type RequestCount = Arc<AtomicU64>;

/// The tasks that serve one listener's connections.
#[derive(Default)]
pub struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, OpenConnection>,
}

struct OpenConnection {
    peer: IpAddr,
    opened_at: Instant,
    request_count: RequestCount,
    task: AbortHandle,
}

impl Connections {
    /// How many are open. Forgets those that have ended.
    pub fn count(&mut self) -> usize {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
        self.open.len()
    }

    /// Spawns `serve` as the task of a new connection.
    pub fn add(
        &mut self,
        peer: IpAddr,
        request_count: RequestCount,
        serve: impl Future<Output = ()> + Send + 'static,
    ) {
        let task = self.tasks.spawn(serve);
        self.open.insert(
            task.id(),
            OpenConnection { peer, opened_at: Instant::now(), request_count, task },
        );
    }

    /// Closes one connection to make room. Refusing new ones instead would shut the API server out
    /// along with a flood. The peer with the most connections loses its least used one, and of those
    /// the oldest.
    pub fn shed_one(&mut self) {
        let count_by_peer = self.open.values().counts_by(|connection| connection.peer);
        let rank = |connection: &&OpenConnection| {
            (
                count_by_peer.get(&connection.peer),
                Reverse((connection.request_count.load(Ordering::Relaxed), connection.opened_at)),
            )
        };
        let chosen = self.open.values().max_by_key(rank).map(|connection| connection.task.id());
        if let Some(connection) = chosen.and_then(|id| self.open.remove(&id)) {
            connection.task.abort();
            METRICS.connections_shed.inc();
        }
    }
}
