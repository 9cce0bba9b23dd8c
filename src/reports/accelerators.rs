//! Which of a node's resources are accelerators.

use std::sync::LazyLock;

use crate::api::Quantity;
use crate::policy::NamePatterns;
use crate::scheduler::NodeInfo;

/// Globs for vendors that give each size of a device its own resource name.
const FAMILIES: [&str; 4] =
    ["nvidia.com/mig-*", "aws.amazon.com/neuron*", "gpu.intel.com/*", "huawei.com/Ascend*"];
const OTHER_NAMES: [&str; 3] = ["*/*gpu*", "google.com/tpu", "habana.ai/gaudi"];

static NAMES: LazyLock<NamePatterns> =
    LazyLock::new(|| FAMILIES.into_iter().chain(OTHER_NAMES).collect());

pub fn is_accelerator(resource: &str) -> bool {
    NAMES.contains(resource)
}

/// The name or glob by which to route for the resource.
pub fn family_of(resource: &str) -> &str {
    let covers = |glob: &&str| resource.starts_with(glob.trim_end_matches('*'));
    FAMILIES.into_iter().find(covers).unwrap_or(resource)
}

/// The extended resources, such as `nvidia.com/gpu`, of which the node has some.
pub fn advertised(node_info: &NodeInfo) -> impl Iterator<Item = (&str, Quantity)> {
    let extended = node_info
        .allocatable
        .iter()
        .filter(|(name, amount)| name.contains('/') && **amount > Quantity::ZERO);
    extended.map(|(name, amount)| (&**name, *amount))
}
