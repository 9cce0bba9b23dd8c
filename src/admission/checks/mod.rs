//! The checks, one to a file. Each is a pure function of a pod's context and its placement.
//!
//! Each takes a `mode`, and treats the pools in that mode or a stricter one as enforced.
//! `admission::modes` says why.

pub mod candidates;
pub mod confinement;
pub mod fencing;
pub mod present_nodes;
pub mod reach;
pub mod routing;
pub mod size;
pub mod trespass;

use super::context::PodContext;
use super::placement::MutatedPlacement;
use super::violation::Violation;
use crate::policy::Mode;

/// Every way in which a pod with this placement breaks the policy.
pub fn violations<'a>(
    context: &PodContext<'a>,
    placement: &MutatedPlacement<'a>,
    mode: Mode,
) -> Vec<Violation<'a>> {
    let mut found = confinement::check_routes(context, mode);
    found.extend(trespass::check(context, placement, mode));
    found.extend(confinement::check(context, placement, mode));
    found
}
