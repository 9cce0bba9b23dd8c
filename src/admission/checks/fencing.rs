//! A trespasser is kept off with node affinity, not denied, when the area says `Fence` or the
//! author is not to blame.
//!
//! Reads `tolerations`, the resources that containers name, and required node affinity.

use itertools::Itertools;

use super::reach::{self, Destination, Entrance, Reach};
use crate::admission::cluster_view::Gap;
use crate::admission::context::Case;
use crate::admission::placement::Draft;
use crate::api::{Effect, FenceError, LabelSelector, Node, NodeFilter, TaintPattern};
use crate::policy::{Area, Mode, OnTrespass, Pool};

/// Why a trespasser is not fenced.
pub enum Obstacle<'a> {
    /// Its author wrote the toleration, and the area says `Deny`.
    Blame,
    Affinity(FenceError),
    Unlabelled(&'a Node),
    Named(&'a Node),
    Unknown(Gap),
}

/// Whom to fence.
#[derive(Clone, Copy, PartialEq)]
pub enum Whom {
    TheBlameless,
    /// To show an author the affinity that would do.
    Everyone,
}

/// Fences the pod off each area down to `level` where that is the rule, and lists those areas.
pub fn fence_all<'a>(
    case: &Case<'a>,
    draft: &mut Draft<'a>,
    level: Mode,
    whom: Whom,
) -> Vec<Area<'a>> {
    let mut fenced = Vec::new();
    if draft.pin.is_some() {
        return fenced;
    }
    for area in Reach::of(case, draft).foreign_areas(level) {
        let entrances = Reach::of(case, draft).entrances(area);
        if !entrances.is_empty()
            && case.is_welcome(area) == Ok(false)
            && let Ok(filter) = fence(case, &draft.filter, area, &entrances, whom)
        {
            draft.filter = filter;
            fenced.push(area);
        }
    }
    fenced
}

/// The filter that closes all these entrances.
pub fn fence<'a>(
    case: &Case<'a>,
    filter: &NodeFilter<'a>,
    area: Area<'a>,
    entrances: &[Entrance<'a>],
    whom: Whom,
) -> Result<NodeFilter<'a>, Obstacle<'a>> {
    if whom == Whom::TheBlameless && is_to_blame(case, filter, area, entrances) {
        return Err(Obstacle::Blame);
    }
    for entrance in entrances {
        match &entrance.to {
            Destination::Labelled(_) | Destination::Exposed(_) => {}
            Destination::Unlabelled(node) => return Err(Obstacle::Unlabelled(node)),
            Destination::Named(node) => return Err(Obstacle::Named(node)),
            Destination::Unknown(gap) => return Err(Obstacle::Unknown(gap.clone())),
        }
    }
    let fenced = labels(entrances).try_fold(filter.clone(), |so_far, nodes| so_far.without(nodes));
    let fenced = fenced.map_err(Obstacle::Affinity)?;
    if strands(case, filter, &fenced) {
        return Err(Obstacle::Affinity(FenceError::NoNodeLeft));
    }
    Ok(fenced)
}

/// The selectors to exclude, each once.
pub fn labels<'a>(entrances: &[Entrance<'a>]) -> impl Iterator<Item = &'a LabelSelector> {
    let selectors = entrances.iter().filter_map(|entrance| match entrance.to {
        Destination::Labelled(nodes) | Destination::Exposed(nodes) => Some(nodes),
        _ => None,
    });
    selectors.unique_by(|nodes| std::ptr::from_ref(*nodes))
}

/// Whether the pod would tolerate the taint had its author written no toleration at all.
pub fn is_imposed(case: &Case<'_>, taint: TaintPattern<'_>) -> bool {
    let mut routed = case.pools.iter().copied().flat_map(Pool::tolerations);
    routed.any(|toleration| toleration.tolerates(taint)) || is_for_extended_resource(case, taint)
}

/// The ExtendedResourceToleration plugin tolerates each such name, even for a quantity of zero.
fn is_for_extended_resource(case: &Case<'_>, taint: TaintPattern<'_>) -> bool {
    let is_extended = taint.key.contains('/') && !taint.key.contains("kubernetes.io/");
    is_extended
        && taint.effect == Some(Effect::NoSchedule)
        && case.pod.spec.named_resources().contains(taint.key)
}

fn is_to_blame(
    case: &Case<'_>,
    filter: &NodeFilter<'_>,
    area: Area<'_>,
    entrances: &[Entrance<'_>],
) -> bool {
    let meant_to_keep_off =
        matches!(area, Area::ControlPlane(own) if reach::excludes_a_role(filter, own));
    let labelled =
        entrances.iter().filter(|entrance| matches!(entrance.to, Destination::Labelled(_)));
    let mut taints = labelled.flat_map(|entrance| &entrance.taints);
    area.guard().on_trespass == OnTrespass::Deny
        && !meant_to_keep_off
        && !taints.all(|taint| is_imposed(case, *taint))
}

/// Whether the pod lists its nodes by hostname and the fence takes them all. Any other pod may
/// be waiting for a node that an autoscaler is about to add.
fn strands(case: &Case<'_>, before: &NodeFilter<'_>, after: &NodeFilter<'_>) -> bool {
    before.lists_hostnames()
        && case.facts.inventory().ok().flatten().is_some_and(|inventory| {
            let has_a_node =
                |filter: &NodeFilter<'_>| inventory.all().any(|node| filter.matches(node));
            has_a_node(before) && !has_a_node(after)
        })
}
