//! The policy in force and what is known of the cluster, which change together.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::Client;
use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use tokio::sync::{Notify, SetOnce};

use super::lookup::Lookups;
use super::watch;
use crate::admission::match_conditions::Prefilter;
use crate::admission::{Facts, Snapshot};
use crate::policy::Policy;

/// Everything that a verdict is made from.
pub struct Knowledge {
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
    pub snapshot: Snapshot,
}

/// Which state of which ConfigMap a policy came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub uid: String,
    /// Grows with each write to the same object.
    pub number: u64,
}

impl Knowledge {
    /// Starts the watches, which retry for as long as the process runs.
    pub fn start(policy: Policy, revision: Option<Revision>, client: Option<Client>) -> Arc<Self> {
        let current = RwLock::new(Current {
            policy: Arc::new(policy),
            revision,
            snapshot: Snapshot::default(),
        });
        let synced = SetOnce::new_with(client.is_none().then_some(()));
        let knowledge = Arc::new(Self {
            current,
            synced,
            policy_changes: Notify::new(),
            client: client.clone(),
        });
        if let Some(client) = client {
            tokio::spawn(watch::all(client, knowledge.clone()));
        }
        knowledge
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
        let inventory =
            current.snapshot.inventory.as_ref().and_then(|nodes| nodes.resorted(&policy));
        let mut current = RwLockUpgradableReadGuard::upgrade(current);
        (current.snapshot.inventory, current.revision) = (inventory, revision);
        self.policy_changes.notify_one();
        std::mem::replace(&mut current.policy, policy)
    }

    /// Returns if the policy has changed since the last call, or when it does. For one caller only.
    pub async fn policy_changed(&self) {
        self.policy_changes.notified().await;
    }

    /// The filter for the policy in force. `None` until the nodes are listed, or if the policy is
    /// not from a ConfigMap.
    pub fn prefilter(&self) -> Option<(Prefilter, Revision)> {
        let current = self.current.read();
        Some((
            Prefilter::new(&current.policy, current.snapshot.inventory.as_ref()?),
            current.revision.clone()?,
        ))
    }

    /// Asks from the caches, and again after looking up whatever they lacked.
    pub async fn consult<T>(&self, ask: impl Fn(&Policy, &Facts<'_>) -> T) -> T {
        let Some(client) = &self.client else {
            return ask(&self.current.read().policy, &Facts::default());
        };
        let mut lookups = Lookups::default();
        loop {
            let wanted: BTreeSet<_> = {
                let current = self.current.read();
                let snapshots = [&current.snapshot, &lookups.found];
                let facts = Facts::new(&snapshots, &lookups.unanswered);
                let answer = ask(&current.policy, &facts);
                let misses = facts.into_misses();
                if misses.is_subset(&lookups.tried) {
                    return answer;
                }
                misses
            };
            lookups.fetch(client, self, wanted).await;
        }
    }
}
