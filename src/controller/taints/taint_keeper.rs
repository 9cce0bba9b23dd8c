//! Decides which nodes to taint, and when. Does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kube::runtime::watcher::Event;
use tokio::time::Instant;

use super::missing_taints::{self, MissingTaint};
use crate::api::{Node, NodeSpec, PartialObject};
use crate::policy::Policy;

/// The wait before a node is written again doubles from here, so that the controller neither floods
/// an API server that refuses it nor races another controller that removes the taint.
const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(60);
/// After this long with no write, a node's delay starts over.
const FORGET_AFTER: Duration = Duration::from_secs(300);

/// The cluster's nodes, and the taints that they lack.
pub struct TaintKeeper {
    policy: Arc<Policy>,
    nodes: HashMap<String, WatchedNode>,
    /// The nodes of a listing that has yet to finish.
    listing: Vec<PartialObject<NodeSpec>>,
    missing: BTreeMap<String, Vec<MissingTaint>>,
    /// The nodes that a pod with no tolerations can use now.
    open: BTreeSet<String>,
}

struct WatchedNode {
    node: Node,
    resource_version: String,
    last_write: Option<LastWrite>,
    /// Whether an Event has said that it is the last untainted node.
    is_reported: bool,
}

struct LastWrite {
    at: Instant,
    delay: Duration,
    /// The version that it changes. Until the watch brings another, the node counts as tainted.
    /// `None` once it has failed.
    resource_version: Option<String>,
}

/// Something to do to one version of a node.
pub struct NodeWrite {
    pub node: Node,
    pub resource_version: String,
    pub action: NodeAction,
}

pub enum NodeAction {
    Taint(Vec<MissingTaint>),
    /// Say that it lacks these, and is left alone as the last node for pods with no tolerations.
    ReportLastUntainted(Vec<MissingTaint>),
}

/// How a write ended.
#[derive(Clone, Copy)]
pub enum WriteOutcome {
    Done,
    /// The node has changed, and the watch will bring it.
    Conflict,
    Failed,
}

impl TaintKeeper {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy,
            nodes: HashMap::new(),
            listing: Vec::new(),
            missing: BTreeMap::new(),
            open: BTreeSet::new(),
        }
    }

    pub fn set_policy(&mut self, policy: Arc<Policy>) {
        let missing = |(name, watched): (&String, &WatchedNode)| {
            (name.clone(), missing_taints::of(&policy, &watched.node))
        };
        self.missing =
            self.nodes.iter().map(missing).filter(|(_, taints)| !taints.is_empty()).collect();
        self.policy = policy;
    }

    /// A listing counts only once it is whole, since half of one may show no other untainted node.
    pub fn observe(&mut self, event: Event<PartialObject<NodeSpec>>) {
        match event {
            Event::Apply(object) => self.insert(object),
            Event::Delete(object) => drop(self.remove(&object.metadata.name().name)),
            Event::Init => self.listing.clear(),
            Event::InitApply(object) => self.listing.push(object),
            Event::InitDone => {
                let listing = std::mem::take(&mut self.listing);
                let listed: BTreeSet<_> =
                    listing.iter().map(|object| object.metadata.name().name).collect();
                let gone: Vec<_> =
                    self.nodes.keys().filter(|name| !listed.contains(*name)).cloned().collect();
                gone.iter().for_each(|name| drop(self.remove(name)));
                listing.into_iter().for_each(|object| self.insert(object));
            }
        }
    }

    pub fn count_missing(&self) -> usize {
        self.missing.len()
    }

    /// Up to `most` writes to start now, and when to ask again if nothing changes before.
    pub fn take_due(&mut self, now: Instant, most: usize) -> (Vec<NodeWrite>, Option<Instant>) {
        let (mut due, mut next_due) = (Vec::new(), None::<Instant>);
        for (name, taints) in &self.missing {
            if due.len() == most {
                break;
            }
            let is_other_open = |other: &String| {
                other != name
                    && self.nodes.get(other).is_some_and(|watched| !watched.is_being_tainted())
            };
            let has_another_open_node = self.open.iter().any(is_other_open);
            let Some(watched) =
                self.nodes.get_mut(name).filter(|watched| !watched.is_being_tainted())
            else {
                continue;
            };
            let not_before = watched.last_write.as_ref().map_or(now, |last| last.at + last.delay);
            if !has_another_open_node && watched.node.blocking_taints().next().is_none() {
                if !std::mem::replace(&mut watched.is_reported, true) {
                    due.push(watched.write(NodeAction::ReportLastUntainted(taints.clone())));
                }
            } else if not_before > now {
                next_due = Some(next_due.map_or(not_before, |earlier| earlier.min(not_before)));
            } else {
                watched.start_write(now);
                due.push(watched.write(NodeAction::Taint(taints.clone())));
            }
        }
        (due, next_due)
    }

    pub fn finish(&mut self, name: &str, outcome: WriteOutcome) {
        let Some(last) = self.nodes.get_mut(name).and_then(|watched| watched.last_write.as_mut())
        else {
            return;
        };
        match outcome {
            WriteOutcome::Done => {}
            // A node that joins is written by several controllers at once, which is no reason to wait.
            WriteOutcome::Conflict => last.delay /= 2,
            WriteOutcome::Failed => last.resource_version = None,
        }
    }

    fn insert(&mut self, object: PartialObject<NodeSpec>) {
        let resource_version =
            object.metadata.identity.resource_version.clone().unwrap_or_default();
        let is_cordoned = object.spec.unschedulable;
        let node = Node::from(object);
        let (last_write, was_reported) =
            self.remove(&node.name).map_or((None, false), |old| (old.last_write, old.is_reported));
        if !is_cordoned && !node.taints.iter().any(|taint| taint.effect.blocks()) {
            self.open.insert(node.name.clone());
        }
        let missing = missing_taints::of(&self.policy, &node);
        let is_reported = was_reported && !missing.is_empty();
        if !missing.is_empty() {
            self.missing.insert(node.name.clone(), missing);
        }
        self.nodes.insert(
            node.name.clone(),
            WatchedNode { node, resource_version, last_write, is_reported },
        );
    }

    fn remove(&mut self, name: &str) -> Option<WatchedNode> {
        self.open.remove(name);
        self.missing.remove(name);
        self.nodes.remove(name)
    }
}

impl WatchedNode {
    fn is_being_tainted(&self) -> bool {
        self.last_write.as_ref().and_then(|last| last.resource_version.as_ref())
            == Some(&self.resource_version)
    }

    fn start_write(&mut self, now: Instant) {
        let recent = self.last_write.as_ref().filter(|last| now < last.at + FORGET_AFTER);
        let delay =
            recent.map_or(FIRST_DELAY, |last| (last.delay * 2).clamp(FIRST_DELAY, MAX_DELAY));
        self.last_write = Some(LastWrite {
            at: now,
            delay,
            resource_version: Some(self.resource_version.clone()),
        });
    }

    fn write(&self, action: NodeAction) -> NodeWrite {
        NodeWrite {
            node: self.node.clone(),
            resource_version: self.resource_version.clone(),
            action,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const POLICY: &str = "{apiVersion: poolguard.dev/v1alpha1, kind: PlacementPolicy, \
        pools: [{name: gpu, nodes: {matchLabels: {pool: gpu}}, taints: ['gpu:NoSchedule']}]}";

    fn keeper() -> TaintKeeper {
        TaintKeeper::new(Policy::parse("policy", POLICY.as_bytes()).unwrap().into())
    }

    fn untainted(name: &str, pool: &str, version: u32) -> Event<PartialObject<NodeSpec>> {
        let metadata =
            json!({"name": name, "resourceVersion": version.to_string(), "labels": {"pool": pool}});
        Event::Apply(serde_json::from_str(&json!({"metadata": metadata}).to_string()).unwrap())
    }

    fn tainted_now(keeper: &mut TaintKeeper, now: Instant) -> Vec<String> {
        let writes = keeper.take_due(now, 16).0.into_iter();
        writes
            .filter(|write| matches!(write.action, NodeAction::Taint(_)))
            .map(|write| write.node.name)
            .collect()
    }

    #[test]
    fn a_write_in_flight_counts_towards_leaving_the_last_node_alone() {
        let (mut keeper, now) = (keeper(), Instant::now());
        for name in ["a", "b", "c"] {
            keeper.observe(untainted(name, "gpu", 1));
        }
        assert_eq!(tainted_now(&mut keeper, now), ["a", "b"]);
        assert!(tainted_now(&mut keeper, now + MAX_DELAY).is_empty());
        keeper.observe(untainted("worker", "general", 1));
        assert_eq!(tainted_now(&mut keeper, now), ["c"]);
    }

    #[test]
    fn a_taint_that_keeps_being_removed_is_put_back_ever_more_slowly() {
        let (mut keeper, start) = (keeper(), Instant::now());
        keeper.observe(untainted("worker", "general", 1));
        let mut writes = 0;
        for tick in 0..6_000 {
            keeper.observe(untainted("a", "gpu", tick));
            writes += tainted_now(&mut keeper, start + Duration::from_millis(10) * tick).len();
        }
        assert_eq!(writes, 10, "in the first minute");
    }
}
