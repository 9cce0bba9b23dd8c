//! Limits on the parts of a pod that are judged, since the work grows with their size times the
//! policy's.

use std::collections::BTreeSet;

use crate::api::{MAX_SELECTOR_ENTRIES, MAX_STEPS, NodeSelectorTerm, PodSpec, WorkMeter};

/// Real pods have a few dozen at most.
const MAX_TOLERATIONS: usize = 1_000;
/// Distinct resource names and claims together.
const MAX_RESOURCES: usize = 1_000;
/// Each glob in the policy is matched against every name, and a mutating webhook sees names before
/// the API server has checked their length.
const MAX_NAME_BYTES: usize = 32_000;

/// A part of a pod that is over its limit.
#[derive(Clone, Copy, PartialEq)]
pub struct ExceededLimit {
    pub field: &'static str,
    pub unit: &'static str,
    pub limit: usize,
}

/// For a pod whose verdict has run out of steps.
pub const TOO_MUCH_WORK: ExceededLimit = ExceededLimit {
    field: "affinity",
    unit: "comparisons of the pod's terms, tolerations and resources with the policy",
    limit: MAX_STEPS,
};

/// The distinct resources that the pod asks for, or enough of them to be over the limit.
pub fn requested_resources<'a>(spec: &'a PodSpec<'_>, work: &WorkMeter) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    // Parsing them took longer than this does, and counts here.
    for name in spec.requested_resources().take_while(|_| work.spend(10 * WorkMeter::LOOKUP)) {
        if names.insert(name) && names.len() > MAX_RESOURCES {
            break;
        }
    }
    names
}

/// The limits on what a policy's rules read.
pub fn check_names(spec: &PodSpec<'_>, resources: &BTreeSet<&str>) -> Result<(), ExceededLimit> {
    let name_bytes =
        resources.iter().map(|name| name.len()).sum::<usize>() + spec.service_account().len();
    at_most(
        MAX_NAME_BYTES,
        name_bytes,
        "containers",
        "bytes of resource names, with the service account's",
    )?;
    at_most(
        MAX_RESOURCES,
        resources.len() + spec.resource_claims.len(),
        "containers",
        "resource names and claims",
    )
}

/// The limits on what decides which nodes the pod can reach.
pub fn check_placement(spec: &PodSpec<'_>) -> Result<(), ExceededLimit> {
    let entries = spec.node_selector.len()
        + spec.required_terms().iter().map(NodeSelectorTerm::entries).sum::<usize>();
    at_most(MAX_TOLERATIONS, spec.tolerations.len(), "tolerations", "entries")?;
    at_most(
        MAX_SELECTOR_ENTRIES,
        entries,
        "affinity",
        "required terms, requirements and values, with nodeSelector",
    )
}

fn at_most(
    limit: usize,
    count: usize,
    field: &'static str,
    unit: &'static str,
) -> Result<(), ExceededLimit> {
    if count <= limit { Ok(()) } else { Err(ExceededLimit { field, unit, limit }) }
}
