//! The policy in force and what is known of the cluster, which change together.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::Client;
use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use tokio::sync::{Notify, SetOnce};

use super::lookup::Lookups;
use super::watch;
use crate::admission::match_conditions::MatchConditions;
use crate::admission::{ClusterView, ObjectStore};
use crate::policy::Policy;

/// Everything that a verdict is made from.
pub struct ClusterCache {
    pub(super) current: RwLock<Current>,
    pub(super) synced: SetOnce<()>,
    policy_changes: Notify,
    /// `None` to judge by selectors alone.
    client: Option<Client>,
}

/// Under one lock, because the snapshot's nodes are sorted by the policy.
pub(super) struct Current {
    pub policy: Arc<Policy>,
    revision: Option<Revision>,
    pub store: ObjectStore,
}

/// Which state of which ConfigMap a policy came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub uid: String,
    /// Grows with each write to the same object.
    pub number: u64,
}

impl ClusterCache {
    /// Starts the watches, which retry for as long as the process runs.
    pub fn start(policy: Policy, revision: Option<Revision>, client: Option<Client>) -> Arc<Self> {
        let current = RwLock::new(Current {
            policy: Arc::new(policy),
            revision,
            store: ObjectStore::default(),
        });
        let synced = SetOnce::new_with(client.is_none().then_some(()));
        let cache = Arc::new(Self {
            current,
            synced,
            policy_changes: Notify::new(),
            client: client.clone(),
        });
        if let Some(client) = client {
            tokio::spawn(watch::all(client, cache.clone()));
        }
        cache
    }

    /// Returns once every watch has finished its first listing.
    pub async fn synced(&self) {
        self.synced.wait().await;
    }

    /// Puts a policy in force, and returns the one that was.
    pub fn replace_policy(&self, policy: Policy, revision: Option<Revision>) -> Arc<Policy> {
        let policy = Arc::new(policy);
        // Reviews go on while the nodes are sorted anew.
        let current = self.current.upgradable_read();
        let node_index =
            current.store.node_index.as_ref().and_then(|nodes| nodes.reindexed(&policy));
        let mut current = RwLockUpgradableReadGuard::upgrade(current);
        (current.store.node_index, current.revision) = (node_index, revision);
        self.policy_changes.notify_one();
        std::mem::replace(&mut current.policy, policy)
    }

    /// Returns if the policy has changed since the last call, or when it does. For one caller only.
    pub async fn policy_changed(&self) {
        self.policy_changes.notified().await;
    }

    /// The filter for the policy in force. `None` until the nodes are listed, or if the policy is
    /// not from a ConfigMap.
    pub fn conditions(&self) -> Option<(MatchConditions, Revision)> {
        let current = self.current.read();
        Some((
            MatchConditions::new(&current.policy, current.store.node_index.as_ref()?),
            current.revision.clone()?,
        ))
    }

    /// Asks from the caches, and again after looking up whatever they lacked.
    pub async fn consult<T>(&self, ask: impl Fn(&Policy, &ClusterView<'_>) -> T) -> T {
        let Some(client) = &self.client else {
            return ask(&self.current.read().policy, &ClusterView::default());
        };
        let mut lookups = Lookups::default();
        loop {
            let wanted: BTreeSet<_> = {
                let current = self.current.read();
                let stores = [&current.store, &lookups.found];
                let cluster = ClusterView::new(&stores, &lookups.unanswered);
                let answer = ask(&current.policy, &cluster);
                let misses = cluster.into_misses();
                if misses.is_subset(&lookups.tried) {
                    return answer;
                }
                misses
            };
            lookups.fetch(client, self, wanted).await;
        }
    }
}
