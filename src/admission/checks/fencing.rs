//! Fencing keeps a trespasser off protected nodes with required node affinity, where it would
//! otherwise be denied. It applies when the pool says `Fence`, or when the author is not to blame.
//!
//! Say pools `a100` and `t4` share the taint `nvidia.com/gpu`. A pod routed to `t4` is given that
//! toleration, and so reaches `a100` too. Its author did nothing wrong, so the pod gets `pool NotIn
//! [a100]` and is admitted. A fence works by labels, so it cannot hold against a node that lacks
//! them, or for a pod with `nodeName`.
//!
//! Reads `tolerations`, the resources that containers name, and required node affinity.

use itertools::Itertools;

use super::reach::{self, AccessPath, Reach, ReachedNodes};
use super::runtime_class;
use crate::admission::cluster_view::LookupError;
use crate::admission::context::PodContext;
use crate::admission::placement::{MutatedPlacement, NodePin};
use crate::api::{
    FenceError, LabelSelector, Node, RequiredNodeAffinity, TaintEffect, TaintPattern, WorkMeter,
    names,
};
use crate::policy::{Mode, OnTrespass, Pool, ProtectedNodes};

/// Why a trespasser is not fenced.
pub enum FenceObstacle<'a> {
    /// Its author wrote the toleration, and the policy says `Deny`.
    Blame,
    /// The fence would leave no node, or be too large.
    Affinity(FenceError),
    /// It fits this node, which has no label to exclude.
    Unlabelled(&'a Node),
    /// It names this protected node.
    Named(&'a Node),
    /// The nodes could not be looked up.
    Unknown(LookupError),
}

/// Which trespassers to fence.
#[derive(Clone, Copy, PartialEq)]
pub enum FenceScope {
    /// Those that the policy says to fence, and those whose author is not to blame.
    PerPolicy,
    /// Used to show an author the affinity that would do.
    Everyone,
}

/// Fences the pod off whatever it may not use and can be fenced off, and returns those targets.
/// Each fence narrows the affinity, so reach is found anew for the next. A fence that fails is
/// tried again after later ones, which may exclude the unlabelled node that stood in its way.
pub fn fence_all<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    mode: Mode,
    scope: FenceScope,
) -> Vec<ProtectedNodes<'a>> {
    let mut fenced = Vec::new();
    if placement.pin.is_some() {
        return fenced;
    }
    let mut targets = Reach::of(context, placement).targets_to_check(mode);
    targets.retain(|&target| {
        scope == FenceScope::Everyone || !is_absent_control_plane(context, target)
    });
    loop {
        let fenced_before = fenced.len();
        targets.retain(|&target| {
            let paths = Reach::of(context, placement).paths(target);
            if paths.is_empty() || context.is_allowed(target) != Ok(false) {
                return false;
            }
            let Ok(affinity) = fence(context, &placement.affinity, target, &paths, scope) else {
                return true;
            };
            placement.affinity = affinity;
            fenced.push(target);
            false
        });
        if fenced.len() == fenced_before {
            return fenced;
        }
    }
}

/// A pod that is pinned by affinity may wait while its node is relabelled into a protected pool. This
/// fences it off such pools now, whoever is to blame, except where that would exclude a node it names.
pub fn fence_pinned<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    mode: Mode,
) -> Vec<ProtectedNodes<'a>> {
    let Some(NodePin::ByAffinity(names)) = &placement.pin else { return Vec::new() };
    let named: Vec<_> = names.iter().filter_map(|name| context.cluster.node(name).ok()).collect();
    if named.is_empty() {
        return Vec::new();
    }
    let unpinned = MutatedPlacement { pin: None, ..placement.clone() };
    let reach = Reach::of(context, &unpinned);
    let mut fenced = reach.targets_to_check(mode);
    fenced.retain(|&target| {
        if is_absent_control_plane(context, target) || context.is_allowed(target) == Ok(true) {
            return false;
        }
        let mut is_fenced = false;
        for nodes in selectors_to_exclude(&reach.paths(target)) {
            if placement.affinity.overlaps(nodes)
                && context.cluster.work.spend(named.len() * WorkMeter::LOOKUP)
                && !named.iter().any(|node| nodes.matches(&node.labels))
                && let Ok(affinity) = placement.affinity.without(nodes)
            {
                (placement.affinity, is_fenced) = (affinity, true);
            }
        }
        is_fenced
    });
    fenced
}

/// A cluster that shows no control-plane node gets no fence around it, since Karpenter provisions for
/// no pod whose affinity names a `node-role` label. If one joins, the binding is denied.
pub fn is_absent_control_plane(context: &PodContext<'_>, target: ProtectedNodes<'_>) -> bool {
    matches!(target, ProtectedNodes::ControlPlane(_))
        && matches!(context.cluster.node_index(), Ok(Some(nodes)) if nodes.control_plane().len() == 0)
}

/// The affinity that closes all these access paths, or why none does.
pub fn fence<'a>(
    context: &PodContext<'a>,
    affinity: &RequiredNodeAffinity<'a>,
    target: ProtectedNodes<'a>,
    paths: &[AccessPath<'a>],
    scope: FenceScope,
) -> Result<RequiredNodeAffinity<'a>, FenceObstacle<'a>> {
    if scope == FenceScope::PerPolicy && is_to_blame(context, affinity, target, paths) {
        return Err(FenceObstacle::Blame);
    }
    for path in paths {
        match &path.to {
            ReachedNodes::Labelled(_) | ReachedNodes::Mistainted(_) => {}
            ReachedNodes::Unlabelled(node) => return Err(FenceObstacle::Unlabelled(node)),
            ReachedNodes::Named(node) => return Err(FenceObstacle::Named(node)),
            ReachedNodes::Unknown(error) => return Err(FenceObstacle::Unknown(error.clone())),
        }
    }
    let fenced = selectors_to_exclude(paths)
        .try_fold(affinity.clone(), |so_far, nodes| so_far.without(nodes));
    let fenced = fenced.map_err(FenceObstacle::Affinity)?;
    if leaves_no_listed_node(context, affinity, &fenced) {
        return Err(FenceObstacle::Affinity(FenceError::NoNodeLeft));
    }
    Ok(fenced)
}

/// The selectors to exclude, each once.
pub fn selectors_to_exclude<'a>(
    paths: &[AccessPath<'a>],
) -> impl Iterator<Item = &'a LabelSelector> {
    let selectors = paths.iter().filter_map(|path| match path.to {
        ReachedNodes::Labelled(nodes) | ReachedNodes::Mistainted(nodes) => Some(nodes),
        _ => None,
    });
    selectors.unique_by(|nodes| std::ptr::from_ref(*nodes))
}

/// Whether routing or Kubernetes would add a toleration for this taint, had the author written
/// none.
pub fn is_tolerated_automatically(context: &PodContext<'_>, taint: TaintPattern<'_>) -> bool {
    let mut routed = context
        .pools
        .iter()
        .copied()
        .flat_map(Pool::tolerations)
        .take_while(|_| context.cluster.work.spend(2));
    routed.any(|toleration| toleration.tolerates(taint))
        || is_for_extended_resource(context, taint)
        || runtime_class::tolerates(context, taint)
}

/// The ExtendedResourceToleration plugin tolerates each such name, even for a quantity of zero.
fn is_for_extended_resource(context: &PodContext<'_>, taint: TaintPattern<'_>) -> bool {
    names::is_extended_resource(taint.key)
        && taint.effect == Some(TaintEffect::NoSchedule)
        && context.names_resource(taint.key)
}

/// True if the policy says `Deny` and the author wrote a toleration that opens these nodes. An author
/// who excluded any control-plane label is not blamed for reaching the control plane.
fn is_to_blame(
    context: &PodContext<'_>,
    affinity: &RequiredNodeAffinity<'_>,
    target: ProtectedNodes<'_>,
    paths: &[AccessPath<'_>],
) -> bool {
    let meant_to_keep_off = matches!(target, ProtectedNodes::ControlPlane(control_plane) if reach::excludes_a_role(affinity, control_plane));
    let labelled = paths.iter().filter(|path| matches!(path.to, ReachedNodes::Labelled(_)));
    let mut taints = labelled.flat_map(|path| &path.taints);
    target.protection().on_trespass == OnTrespass::Deny
        && !meant_to_keep_off
        && !taints.all(|taint| is_tolerated_automatically(context, *taint))
}

/// Whether the pod lists its nodes by hostname and the fence takes them all. Any other pod may
/// be waiting for a node that an autoscaler is about to add.
fn leaves_no_listed_node(
    context: &PodContext<'_>,
    before: &RequiredNodeAffinity<'_>,
    after: &RequiredNodeAffinity<'_>,
) -> bool {
    before.lists_hostnames()
        && context.cluster.node_index().ok().flatten().is_some_and(|node_index| {
            let has_a_node = |affinity: &RequiredNodeAffinity<'_>| {
                node_index.all().any(|node| affinity.matches(node))
            };
            has_a_node(before) && !has_a_node(after)
        })
}
