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
pub type Answered = Arc<AtomicU64>;

#[derive(Default)]
pub struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, Connection>,
}

struct Connection {
    peer: IpAddr,
    since: Instant,
    answered: Answered,
    task: AbortHandle,
}

impl Connections {
    pub fn count(&mut self) -> usize {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
        self.open.len()
    }

    pub fn add(
        &mut self,
        peer: IpAddr,
        answered: Answered,
        served: impl Future<Output = ()> + Send + 'static,
    ) {
        let task = self.tasks.spawn(served);
        self.open.insert(task.id(), Connection { peer, since: Instant::now(), answered, task });
    }

    /// Refusing newcomers would shut the API server out along with a flood. Instead the peer with
    /// the most connections loses its least used one, and of those the oldest.
    pub fn shed_one(&mut self) {
        let shares = self.open.values().counts_by(|one| one.peer);
        let rank = |one: &&Connection| {
            (shares.get(&one.peer), Reverse((one.answered.load(Ordering::Relaxed), one.since)))
        };
        let chosen = self.open.values().max_by_key(rank).map(|one| one.task.id());
        if let Some(connection) = chosen.and_then(|id| self.open.remove(&id)) {
            connection.task.abort();
            METRICS.connections_shed.inc();
        }
    }
}
