//! A pod's candidates: the `Required` pools that it may run in, in the policy's order.
//!
//! A dedicated pool holds its pods. Once a pool takes the pod by its namespace, a later pool that
//! takes pods from every namespace is no candidate. Otherwise a payments pod could leave its nodes
//! by asking for a GPU. `spill` lifts the hold.

use crate::admission::context::PodContext;
use crate::api::{LabelSelector, Node, WorkMeter};
use crate::policy::{Mode, Placement, Pool, Rule};

/// A pool with labels, which a pod can be given affinity for.
#[derive(Clone, Copy, PartialEq)]
pub struct CandidatePool<'a> {
    pub pool: &'a Pool,
    pub nodes: &'a LabelSelector,
}

impl<'a> CandidatePool<'a> {
    /// `None` for a pool that only adds tolerations.
    pub fn of(pool: &'a Pool) -> Option<Self> {
        Some(Self { pool, nodes: pool.nodes.as_ref()? })
    }

    pub fn selects(self, node: &Node, work: &WorkMeter) -> bool {
        work.spend(2 * WorkMeter::LOOKUP * self.nodes.requirements().len())
            && self.nodes.matches(&node.labels)
    }

    pub fn selectors(candidates: &[Self]) -> Vec<&'a LabelSelector> {
        candidates.iter().map(|candidate| candidate.nodes).collect()
    }
}

/// The candidates in the run for `mode`. Only a pool in that mode or a stricter one holds the pod.
pub fn required<'a>(context: &PodContext<'a>, mode: Mode) -> Vec<CandidatePool<'a>> {
    let mut candidates: Vec<_> = with_labels(context, mode)
        .filter(|candidate| candidate.pool.placement == Placement::Required)
        .collect();
    if !matches!(candidates.as_slice(), [first, _, ..] if !first.pool.spills) {
        return candidates;
    }
    // A failed look-up counts towards holding the pod, and against letting it go.
    let matched = |pool: &Pool, counts: fn(&Rule) -> bool| {
        context.matches_any(pool.route.iter().filter(|rule| counts(rule)))
    };
    let mut is_held = false;
    candidates.retain(|CandidatePool { pool, .. }| {
        let stays =
            !is_held || matched(pool, |rule| !rule.applies_in_every_namespace()) == Ok(true);
        is_held = is_held
            || pool.protection.mode >= mode
                && !pool.spills
                && matched(pool, Rule::dedicates_a_namespace) != Ok(false);
        stays
    });
    candidates
}

/// All of the pod's pools that have labels, `Preferred` ones included.
pub fn with_labels<'a>(
    context: &PodContext<'a>,
    mode: Mode,
) -> impl Iterator<Item = CandidatePool<'a>> {
    context.routing_pools(mode).filter_map(CandidatePool::of)
}
