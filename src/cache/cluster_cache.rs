//! Holds the policy in force and the watched objects, and evaluates reviews against them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use tokio::sync::{Notify, SetOnce};

use super::lookup::ReviewLookups;
use super::watch;
use crate::admission::match_conditions::MatchConditions;
use crate::admission::{ClusterView, ObjectStore};
use crate::policy::Policy;

/// The policy and the cluster objects that a verdict is made from.
pub struct ClusterCache {
    pub(super) state: RwLock<CacheState>,
    /// Set once every watch has finished its first listing.
    pub(super) synced: SetOnce<()>,
    policy_changes: Notify,
    /// `None` when there is no cluster, so that pods are judged by their selectors alone.
    client: Option<Client>,
}

/// The policy and the objects share one lock, because the store's nodes are indexed by the policy.
pub(super) struct CacheState {
    pub policy: Arc<Policy>,
    revision: Option<PolicyRevision>,
    pub store: ObjectStore,
}

/// Which version of which ConfigMap a policy came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyRevision {
    pub uid: String,
    /// Grows with each write, so it orders revisions that have the same `uid`.
    pub resource_version: u64,
}

impl ClusterCache {
    /// Starts the watches, which retry for as long as the process runs.
    pub fn start(
        policy: Policy,
        revision: Option<PolicyRevision>,
        client: Option<Client>,
    ) -> Arc<Self> {
        let state = RwLock::new(CacheState {
            policy: Arc::new(policy),
            revision,
            store: ObjectStore::default(),
        });
        let synced = SetOnce::new_with(client.is_none().then_some(()));
        let cache =
            Arc::new(Self { state, synced, policy_changes: Notify::new(), client: client.clone() });
        if let Some(client) = client {
            tokio::spawn(watch::watch_all_kinds(client, cache.clone()));
        }
        cache
    }

    /// Returns once every watch has finished its first listing.
    pub async fn synced(&self) {
        self.synced.wait().await;
    }

    /// Puts a policy in force, and returns the previous one.
    pub fn replace_policy(&self, policy: Policy, revision: Option<PolicyRevision>) -> Arc<Policy> {
        let policy = Arc::new(policy);
        // An upgradable lock lets reviews go on while the nodes are indexed again.
        let state = self.state.upgradable_read();
        let node_index = state.store.node_index.as_ref().and_then(|nodes| nodes.reindexed(&policy));
        let mut state = RwLockUpgradableReadGuard::upgrade(state);
        (state.store.node_index, state.revision) = (node_index, revision);
        self.policy_changes.notify_one();
        std::mem::replace(&mut state.policy, policy)
    }

    /// Waits for a change of policy, which may have come since the last call. Supports one waiter.
    pub async fn policy_changed(&self) {
        self.policy_changes.notified().await;
    }

    /// The webhooks' match conditions for the policy in force. `None` until the nodes are listed, or
    /// if the policy is not from a ConfigMap.
    pub fn match_conditions(&self) -> Option<(MatchConditions, PolicyRevision)> {
        let state = self.state.read();
        Some((
            MatchConditions::new(&state.policy, state.store.node_index.as_ref()?),
            state.revision.clone()?,
        ))
    }

    /// Runs `decide` on the policy and the cached objects, and returns its result.
    ///
    /// `decide` does no I/O: the view records each object that it asked for and did not find. Those
    /// are fetched and `decide` runs again, until it misses nothing new. For example, a pod in a
    /// namespace that the watch has yet to deliver takes two runs. `lookup_time` bounds all the
    /// fetching together.
    pub async fn evaluate<T>(
        &self,
        lookup_time: Duration,
        decide: impl Fn(&Policy, &ClusterView<'_>) -> T,
    ) -> T {
        let Some(client) = &self.client else {
            return decide(&self.state.read().policy, &ClusterView::default());
        };
        let mut lookups = ReviewLookups::default();
        loop {
            let missing: BTreeSet<_> = {
                let state = self.state.read();
                let stores = [&state.store, &lookups.found];
                let cluster = ClusterView::new(&stores, &lookups.unanswered);
                let answer = decide(&state.policy, &cluster);
                let misses = cluster.into_misses();
                if misses.is_subset(&lookups.tried) {
                    return answer;
                }
                misses
            };
            lookups.fetch(client, self, missing, lookup_time).await;
        }
    }
}
