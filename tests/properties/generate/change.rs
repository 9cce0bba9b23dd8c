//! What happens to a cluster and its policy while a pod waits.

use std::fmt;

use proptest::prelude::*;
use proptest::sample::subsequence;

use super::cluster::ClusterPlan;
use super::names::CLAIMS;
use super::{any_policy, cluster_plan};
use crate::properties::model::{Cluster, Policy};

/// Replaces some parts of the policy and the cluster with those of others.
#[derive(Clone)]
pub struct Change {
    parts: Vec<Part>,
    policy: Policy,
    cluster: ClusterPlan,
}

/// Declares the enum and the list of its variants together, so that none is left ungenerated.
macro_rules! parts {
    ($($(#[$doc:meta])* $part:ident,)+) => {
        #[derive(Clone, Copy, Debug)]
        enum Part { $($(#[$doc])* $part,)+ }
        const PARTS: &[Part] = &[$(Part::$part,)+];
    };
}

parts! {
    WholePolicy,
    Modes,
    ControlPlane,
    Routes,
    AllowRules,
    PoolSelectors,
    PoolOrder,
    /// Nodes join and leave, and all get other labels and taints.
    Nodes,
    /// The taints stay as they were.
    NodeLabels,
    NamespaceLabels,
    Claims,
    ClaimTemplates,
    DeviceClasses,
}

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.parts.is_empty() {
            return write!(f, "no change");
        }
        write!(f, "\n{:?} from {} and {:?}", self.parts, self.policy.text(), self.cluster)
    }
}

impl Change {
    pub fn apply(&self, policy: &mut Policy, cluster: &mut Cluster) {
        for part in &self.parts {
            let new = self.cluster.clone().under(policy);
            // A pool with no selector is valid only as it was generated.
            let pools = policy.pools.iter_mut().zip(self.policy.pools.clone());
            let pools = pools.filter(|(old, new)| old.nodes.is_some() && new.nodes.is_some());
            match part {
                Part::WholePolicy => *policy = self.policy.clone(),
                Part::Modes => {
                    pools.for_each(|(old, new)| old.mode = new.mode);
                    policy.mode = self.policy.mode;
                }
                Part::ControlPlane => policy.control_plane = self.policy.control_plane.clone(),
                Part::Routes => pools.for_each(|(old, new)| old.route = new.route),
                Part::AllowRules => {
                    pools.for_each(|(old, new)| old.allow = new.allow);
                    policy.allow = self.policy.allow.clone();
                }
                Part::PoolSelectors => pools.for_each(|(old, new)| old.nodes = new.nodes),
                Part::PoolOrder => policy.pools.reverse(),
                Part::Nodes => cluster.nodes = new.nodes,
                Part::NodeLabels => {
                    let nodes = cluster.nodes.iter_mut().zip(new.nodes);
                    nodes.for_each(|(old, new)| old.labels = new.labels);
                }
                Part::NamespaceLabels => cluster.namespaces = new.namespaces,
                Part::Claims => {
                    for (namespace, claims) in new.claims {
                        let old = cluster.claims.entry(namespace).or_default();
                        // Those that were made from templates stay.
                        old.retain(|name, _| !CLAIMS.contains(name));
                        old.extend(claims);
                    }
                }
                Part::ClaimTemplates => cluster.claim_templates = new.claim_templates,
                Part::DeviceClasses => cluster.extended_resources = new.extended_resources,
            }
        }
        cluster.is_known = true;
    }
}

pub fn change() -> impl Strategy<Value = Change> {
    (subsequence(PARTS, 0..=4), any_policy(), cluster_plan())
        .prop_map(|(parts, policy, cluster)| Change { parts, policy, cluster })
}
