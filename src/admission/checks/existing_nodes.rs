//! Whether the nodes that exist now meet a pod's selectors. The answer only chooses among pools or
//! warns, since an autoscaler may add other nodes. It never denies.

use super::candidates::CandidatePool;
use super::default_pool;
use crate::admission::NodeIndex;
use crate::admission::context::PodContext;
use crate::api::{Node, RequiredNodeAffinity};

/// Nodes times selector entries that one question may read, which takes a few milliseconds. It
/// covers the largest cluster for a pod of twenty entries.
const MAX_WORK: usize = 100_000;

/// Whether the pod's selectors ask for something that no node of the pool has, while the pool may
/// have no nodes at all. A selector that every node meets, as `os: linux` often is, asks for
/// nothing. False with no cluster.
pub fn select_away_from(
    context: &PodContext<'_>,
    affinity: &RequiredNodeAffinity<'_>,
    candidate: CandidatePool<'_>,
) -> bool {
    affinity.entries() > 0
        && node_index(context).is_some_and(|nodes| {
            any(affinity, nodes.members(candidate.pool), true) != Some(true)
                && any(affinity, nodes.all(), false) != Some(false)
        })
}

/// Whether the pool is known to have a node.
pub fn exist_in(context: &PodContext<'_>, candidate: CandidatePool<'_>) -> bool {
    node_index(context).is_some_and(|nodes| nodes.members(candidate.pool).next().is_some())
}

/// The candidates that the pod's selectors leave open, if each has nodes and none of those meets
/// the selectors. A pool with no nodes may scale up from zero with just what is wanted.
pub fn candidates_that_all_fail<'a>(context: &PodContext<'a>) -> Option<Vec<CandidatePool<'a>>> {
    let mut open = Some(default_pool::or_candidates(context)).filter(|all| !all.is_empty())?;
    let affinity = RequiredNodeAffinity::metered(&context.pod.spec, &context.cluster.work);
    if affinity.entries() == 0
        || affinity.named_nodes().is_some()
        || !context.pod.spec.node_name.is_empty()
    {
        return None;
    }
    let nodes = node_index(context)?;
    open.retain(|candidate| affinity.overlaps(candidate.nodes));
    let members = open.iter().flat_map(|candidate| nodes.members(candidate.pool));
    let all_fail = any(&affinity, members, true) == Some(false)
        && open.iter().all(|candidate| exist_in(context, *candidate));
    (all_fail && !open.is_empty()).then_some(open)
}

fn node_index<'a>(context: &PodContext<'a>) -> Option<&'a NodeIndex> {
    context.cluster.node_index().ok().flatten()
}

/// Whether, for one of the nodes, matching the affinity is `wanted`. `None` if that is too much work.
fn any<'n>(
    affinity: &RequiredNodeAffinity<'_>,
    mut nodes: impl Iterator<Item = &'n Node>,
    wanted: bool,
) -> Option<bool> {
    let most = MAX_WORK / affinity.entries().max(1);
    let is_found = nodes.by_ref().take(most).any(|node| affinity.matches(node) == wanted);
    (is_found || nodes.next().is_none()).then_some(is_found)
}
