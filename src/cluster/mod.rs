//! Facts about a live cluster: watched into slim caches, and looked up on a miss.

mod kinds;
mod lookup;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use kube::Client;
use parking_lot::RwLock;
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::{Duration, Instant, timeout_at};

use crate::admission::{Facts, Snapshot};
use crate::policy::Policy;

/// For all the look-ups of one review, so that it answers well within the API server's timeout.
const LOOKUP_TIME: Duration = Duration::from_secs(2);
/// A real pod names one node and a few claims.
const MAX_LOOKUPS_PER_REVIEW: usize = 32;
/// Keeps a flood of pods that name missing objects from becoming a flood on the API server.
const MAX_LOOKUPS_IN_FLIGHT: usize = 64;

/// A connection to the API server, and what is known from it.
pub struct Cluster {
    client: Client,
    policy: Arc<Policy>,
    cache: RwLock<Snapshot>,
    synced: SetOnce<()>,
    lookups: Semaphore,
}

impl Cluster {
    /// Starts the watches. They retry for as long as the process runs.
    pub fn watch(client: Client, policy: Arc<Policy>) -> Arc<Self> {
        let cluster = Arc::new(Self {
            client,
            policy,
            cache: RwLock::default(),
            synced: SetOnce::new(),
            lookups: Semaphore::new(MAX_LOOKUPS_IN_FLIGHT),
        });
        tokio::spawn(watch::all(cluster.clone()));
        cluster
    }

    /// Whether every watch has finished its first listing.
    pub fn is_synced(&self) -> bool {
        self.synced.initialized()
    }

    /// Asks from the caches, and again after looking up whatever they lacked.
    pub async fn consult<T>(&self, ask: impl Fn(&Facts<'_>) -> T) -> T {
        let mut fetched = Snapshot::default();
        let (mut tried, mut unanswered) = (BTreeSet::new(), BTreeSet::new());
        let mut deadline = None;
        loop {
            let (answer, misses) = {
                let snapshots = [&*self.cache.read(), &fetched];
                let facts = Facts::new(&snapshots, &unanswered);
                (ask(&facts), facts.into_misses())
            };
            let mut wanted: Vec<_> = misses.difference(&tried).cloned().collect();
            if wanted.is_empty() {
                return answer;
            }
            let budget = MAX_LOOKUPS_PER_REVIEW.saturating_sub(tried.len()).min(wanted.len());
            tried.extend(misses);
            unanswered.extend(wanted.split_off(budget));

            let deadline = *deadline.get_or_insert_with(|| Instant::now() + LOOKUP_TIME);
            let replies =
                join_all(wanted.iter().map(|fact| timeout_at(deadline, lookup::fetch(self, fact))))
                    .await;
            for (fact, reply) in wanted.into_iter().zip(replies) {
                match reply.map_err(anyhow::Error::from).flatten() {
                    Ok(found) => found(&mut fetched),
                    Err(error) => {
                        tracing::warn!(%fact, error = format!("{error:#}"), "look-up failed");
                        unanswered.insert(fact);
                    }
                }
            }
        }
    }
}
