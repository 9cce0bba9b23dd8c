//! Which taints a node should be given.

use crate::api::{Node, Taint};
use crate::policy::{LabelPools, Mode, Policy, PoolTaint};

/// A blocking taint of a pool whose labels the node has.
#[derive(Clone, Debug, PartialEq)]
pub struct MissingTaint {
    pub pool: String,
    /// The pool's name in the policy, which is another for a `perNamespaceLabel`.
    pub entry: String,
    pub taint: Taint,
    /// What to add if `taint` would evict a pod.
    pub substitute: Option<Taint>,
}

/// The taints that the node lacks and can take. A node holds one taint for each key and effect, so
/// one with another value stays in the way.
pub fn of(policy: &Policy, node: &Node) -> Vec<MissingTaint> {
    let made = LabelPools::default();
    let kept = policy.pools_near(node, &made).into_iter().filter(|pool| {
        pool.keeps_taints
            && pool.per_label().is_none()
            && pool.protection.mode == Mode::Enforce
            && pool.selects(node)
    });
    let mut missing = Vec::new();
    for pool in kept {
        let is_wanted = |listed: &&PoolTaint| {
            listed.taint.effect.blocks()
                && has_room_for(&node.taints, &listed.taint)
                && !listed.has_substitute_on(node)
        };
        missing.extend(pool.protection.taints.iter().filter(is_wanted).map(|listed| {
            MissingTaint {
                pool: pool.name.clone(),
                entry: pool.entry_name().into(),
                taint: listed.taint.clone(),
                substitute: listed.substitute(),
            }
        }));
    }
    // Where two pools share a key, a taint with a value also serves the one that takes any.
    missing.sort_by_key(|missing| missing.taint.value.is_empty());
    missing
}

/// Whether none of the taints has the new one's key and effect.
pub fn has_room_for<'t>(taints: impl IntoIterator<Item = &'t Taint>, new: &Taint) -> bool {
    !taints.into_iter().any(|taint| taint.key == new.key && taint.effect == new.effect)
}
