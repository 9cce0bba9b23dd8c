//! A binding must put the pod where its own tolerations and selectors would let it go. Those were
//! judged when the pod was admitted.

use crate::admission::context::Case;
use crate::admission::placement::Draft;
use crate::admission::violation::Violation;
use crate::api::Node;
use crate::policy::{Area, Mode};

/// The misfit, in the mode of the areas that the node is in, or else of the whole policy.
pub fn check<'a>(
    case: &Case<'a>,
    draft: &Draft<'a>,
    node: &'a Node,
) -> Option<(Mode, Violation<'a>)> {
    if draft.fits(node) {
        return None;
    }
    let areas = case.policy.areas().filter(|area| match area {
        Area::ControlPlane(own) => own.protects(node),
        Area::Pool(pool) => pool.selects(node),
    });
    let mode = areas.map(|area| area.guard().mode).max().unwrap_or(case.policy.mode);
    Some((
        mode,
        Violation::Misfit(node, node.barriers().find(|taint| !draft.tolerates(taint.exactly()))),
    ))
}
