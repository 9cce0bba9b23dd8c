//! The rules of placement, one to a file, with no I/O. `trespass`, `confinement` and `default_pool` find violations,
//! `routing`, `runtime_class` and `fencing` change a placement, and the rest answer questions for those.
//!
//! A function that takes a `mode` treats the pools in that mode or a stricter one as enforced.
//! `admission::modes` says why.

pub mod candidates;
pub mod confinement;
pub mod default_pool;
pub mod existing_nodes;
pub mod fencing;
pub mod input_limits;
pub mod reach;
pub mod routing;
pub mod runtime_class;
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
    found.extend(default_pool::check(context, placement, mode));
    found
}
