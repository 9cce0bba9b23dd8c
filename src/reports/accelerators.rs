//! Which of a node's resources are accelerators.

use std::sync::LazyLock;

use crate::api::Quantity;
use crate::policy::NamePatterns;
use crate::scheduler::NodeInfo;

/// Vendors that give each size of a device its own name.
const FAMILIES: [&str; 4] =
    ["nvidia.com/mig-*", "aws.amazon.com/neuron*", "gpu.intel.com/*", "huawei.com/Ascend*"];
const OTHERS: [&str; 3] = ["*/*gpu*", "google.com/tpu", "habana.ai/gaudi"];

static NAMES: LazyLock<NamePatterns> =
    LazyLock::new(|| FAMILIES.into_iter().chain(OTHERS).collect());

pub fn is_accelerator(resource: &str) -> bool {
    NAMES.contains(resource)
}

/// The name or glob by which to route for the resource.
pub fn family_of(resource: &str) -> &str {
    let is_its = |glob: &&str| resource.starts_with(glob.trim_end_matches('*'));
    FAMILIES.into_iter().find(is_its).unwrap_or(resource)
}

/// The resources of which the node has some.
pub fn advertised(host: &NodeInfo) -> impl Iterator<Item = (&str, Quantity)> {
    let extended = host
        .allocatable
        .iter()
        .filter(|(name, amount)| name.contains('/') && **amount > Quantity::ZERO);
    extended.map(|(name, amount)| (&**name, *amount))
}
