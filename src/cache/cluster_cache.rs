//! Holds the policy in force and the watched objects, and evaluates reviews against them.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use kube::Client;
use kube::core::ApiResource;
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use super::lookup::ReviewLookups;
use super::{WatchStatus, api_clock, slow_reviews, watch};
use crate::admission::match_conditions::MatchConditions;
use crate::admission::{ClusterView, ObjectStore};
use crate::api::ObjectKind;
use crate::policy::Policy;

/// The policy and the cluster objects that a verdict is made from.
pub struct ClusterCache {
    /// Each change stores a new state, so a review takes no lock and holds up no change.
    state: ArcSwap<CacheState>,
    updating: Mutex<()>,
    /// Empty when there is no cluster.
    watched: Vec<WatchedResource>,
    /// Set once every watch has finished its first listing.
    pub(super) synced: SetOnce<()>,
    policy_changes: Notify,
    /// `None` when there is no cluster, so that pods are judged by their selectors alone.
    client: Option<Client>,
}

/// The policy and the objects change together, because the store's nodes are indexed by the policy.
#[derive(Clone)]
pub(super) struct CacheState {
    pub policy: Arc<Policy>,
    revision: Option<PolicyRevision>,
    pub store: ObjectStore,
}

pub(super) struct WatchedResource {
    kind: ObjectKind,
    pub status: WatchStatus,
    /// The version that the cluster serves, if it is known to serve one.
    pub resource: Mutex<Option<ApiResource>>,
}

/// Which version of which ConfigMap a policy came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyRevision {
    pub uid: String,
    /// Grows with each write, so it orders revisions that have the same `uid`.
    pub resource_version: u64,
}

impl ClusterCache {
    pub fn new(
        policy: Policy,
        revision: Option<PolicyRevision>,
        client: Option<Client>,
    ) -> Arc<Self> {
        let state =
            CacheState { policy: Arc::new(policy), revision, store: ObjectStore::default() };
        let watched = ObjectKind::FACTS.into_iter().filter(|_| client.is_some()).map(|kind| {
            WatchedResource {
                kind,
                status: WatchStatus::new(kind.plural()),
                resource: Mutex::default(),
            }
        });
        Arc::new(Self {
            state: ArcSwap::from_pointee(state),
            updating: Mutex::default(),
            watched: watched.collect(),
            synced: SetOnce::new_with(client.is_none().then_some(())),
            policy_changes: Notify::new(),
            client,
        })
    }

    /// Runs the watches, which retry for as long as the process runs.
    pub async fn watch(&self) {
        match &self.client {
            Some(client) => watch::watch_all_kinds(client, self).await,
            None => std::future::pending().await,
        }
    }

    /// Returns once every watch has finished its first listing.
    pub async fn synced(&self) {
        self.synced.wait().await;
    }

    /// The policy in force.
    pub fn policy(&self) -> Arc<Policy> {
        self.state.load().policy.clone()
    }

    /// Puts a policy in force, and returns the previous one.
    pub fn replace_policy(&self, policy: Policy, revision: Option<PolicyRevision>) -> Arc<Policy> {
        let previous = self.update(|state| {
            let policy = Arc::new(policy);
            state.store.node_index =
                state.store.node_index.as_ref().and_then(|nodes| nodes.reindexed(&policy));
            state.revision = revision;
            std::mem::replace(&mut state.policy, policy)
        });
        self.policy_changes.notify_one();
        previous
    }

    /// Waits for a change of policy, which may have come since the last call. Supports one waiter.
    pub async fn policy_changed(&self) {
        self.policy_changes.notified().await;
    }

    /// The webhooks' match conditions for the policy in force. `None` until the nodes are listed, or
    /// if the policy is not from a ConfigMap.
    pub fn match_conditions(&self) -> Option<(MatchConditions, PolicyRevision)> {
        let state = self.state.load();
        Some((
            MatchConditions::new(
                &state.policy,
                state.store.node_index.as_ref()?,
                &state.store.device_classes,
            ),
            state.revision.clone()?,
        ))
    }

    /// Runs `decide` on the policy and the cached objects, and returns its result.
    ///
    /// `decide` does no I/O: the view records each object that it asked for and did not find. Those
    /// are fetched and `decide` runs again, until it misses nothing new. For example, a pod in a
    /// namespace that the watch has yet to deliver takes two runs. `lookup_time` bounds all the
    /// fetching together.
    ///
    /// A review that `is_slow`, or turns out to be, is moved off the threads that answer the others.
    pub async fn evaluate<T>(
        &self,
        lookup_time: Duration,
        mut is_slow: bool,
        decide: impl Fn(&Policy, &ClusterView<'_>) -> T,
    ) -> T {
        let mut lookups = ReviewLookups::default();
        loop {
            let run = || {
                let state = self.state.load();
                let (stores, stale) = ([&state.store, &lookups.found], self.stale_kinds());
                let mut cluster = match self.client {
                    Some(_) => ClusterView::new(&stores, &lookups.unanswered).without_stale(&stale),
                    None => ClusterView::default(),
                };
                if state.policy.has_expiring_rules
                    && let Ok(now) = api_clock::now().try_into()
                {
                    cluster = cluster.at(now);
                }
                if !is_slow {
                    cluster.work.lower_limit_to(slow_reviews::QUICK_WORK);
                }
                let answer = decide(&state.policy, &cluster);
                (answer, cluster.work.has_run_out(), cluster.into_misses())
            };
            let (answer, has_run_out, misses) =
                if is_slow { slow_reviews::run(run).await } else { run() };
            match &self.client {
                _ if has_run_out && !is_slow => is_slow = true,
                Some(client) if !misses.is_subset(&lookups.tried) => {
                    drop(answer);
                    // Boxed, or every review would carry and copy the state of a look-up.
                    Box::pin(lookups.fetch(client, self, misses, lookup_time)).await;
                }
                _ => return answer,
            }
        }
    }

    pub(super) fn update<T>(&self, edit: impl FnOnce(&mut CacheState) -> T) -> T {
        let _updating = self.updating.lock();
        let mut state = CacheState::clone(&self.state.load());
        let result = edit(&mut state);
        self.state.store(Arc::new(state));
        result
    }

    pub(super) fn watched(&self, kind: ObjectKind) -> Option<&WatchedResource> {
        self.watched.iter().find(|watched| watched.kind == kind)
    }

    fn stale_kinds(&self) -> Vec<ObjectKind> {
        self.watched
            .iter()
            .filter(|watched| watched.status.is_stale())
            .map(|watched| watched.kind)
            .collect()
    }
}
