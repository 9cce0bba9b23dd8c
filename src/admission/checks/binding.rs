//! A binding must put the pod where its own tolerations and selectors would let it go. Those were
//! judged when the pod was admitted.

use crate::admission::context::PodContext;
use crate::admission::placement::MutatedPlacement;
use crate::admission::violation::Violation;
use crate::api::Node;
use crate::policy::{Mode, ProtectedNodes};

/// The violation, in the strictest mode of whatever protects the node, or else in that of the
/// policy.
pub fn check<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    node: &'a Node,
) -> Option<(Mode, Violation<'a>)> {
    if placement.fits(node) {
        return None;
    }
    let protected_nodes = context.policy.protected_nodes().filter(|target| match target {
        ProtectedNodes::ControlPlane(control_plane) => control_plane.protects(node),
        ProtectedNodes::Pool(pool) => pool.selects(node),
    });
    let mode =
        protected_nodes.map(|target| target.protection().mode).max().unwrap_or(context.policy.mode);
    Some((
        mode,
        Violation::BindingMismatch(
            node,
            node.blocking_taints().find(|taint| !placement.tolerates(taint.exactly())),
        ),
    ))
}
