//! Which of a node's resources are accelerators.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::api::{NodePool, Operator, Quantity};
use crate::policy::NamePatterns;
use crate::scheduler::NodeInfo;

const NVIDIA: &str = "nvidia.com/gpu";
const AMD: &str = "amd.com/gpu";
const NEURON: &str = "aws.amazon.com/neuron*";
/// The names, after their domains, of the labels by which a NodePool picks its machines.
const MACHINE_TYPE_LABELS: [&str; 5] =
    ["instance-category", "instance-family", "instance-type", "sku-family", "sku-name"];

/// Globs for vendors that give each size of a device its own resource name.
const FAMILIES: [&str; 4] = ["nvidia.com/mig-*", NEURON, "gpu.intel.com/*", "huawei.com/Ascend*"];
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

/// The accelerators that a NodePool is meant for, by its taints, its limits and the machines that it asks for.
pub fn of_node_pool(node_pool: &NodePool) -> BTreeSet<&str> {
    let limited = node_pool
        .limits
        .iter()
        .filter(|(_, limit)| **limit > Quantity::ZERO)
        .map(|(name, _)| &**name);
    let named =
        node_pool.taints.iter().map(|taint| &*taint.key).filter(|key| is_vendor_resource(key));
    let mut found: BTreeSet<_> =
        limited.filter(|name| is_accelerator(name)).chain(named).map(family_of).collect();
    let has_a_vendor = !found.is_empty();
    for requirement in
        node_pool.requirements.iter().filter(|requirement| !requirement.accepts(None))
    {
        let name = label_name(&requirement.key);
        let values = requirement.values.iter().filter(|_| requirement.operator == Operator::In);
        if MACHINE_TYPE_LABELS.contains(&name) {
            found.extend(values.filter_map(|machine| of_machine_type(machine)));
        } else if name.starts_with("instance-accelerator-") {
            found.insert(NEURON);
        } else if !has_a_vendor
            && (name.starts_with("instance-gpu-") || name.starts_with("sku-gpu-"))
        {
            let is_amd =
                values.clone().any(|value| **value == *"amd" || value.starts_with("radeon"));
            found.insert(if is_amd { AMD } else { NVIDIA });
        }
    }
    found
}

/// Whether the NodePool lists the machines that it may use, so that it can have no other accelerator.
pub fn lists_machine_types(node_pool: &NodePool) -> bool {
    node_pool.requirements.iter().any(|requirement| {
        requirement.operator == Operator::In
            && MACHINE_TYPE_LABELS.contains(&label_name(&requirement.key))
    })
}

/// Whether a taint's key is the name of an accelerator.
pub fn is_vendor_resource(key: &str) -> bool {
    [NVIDIA, AMD, "google.com/tpu", "aws.amazon.com/neuron"].contains(&key)
}

fn label_name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// For a category, family or type of AWS or Azure, such as `g`, `p4d`, `inf2.xlarge` or `Standard_NC6`.
fn of_machine_type(machine: &str) -> Option<&'static str> {
    if machine.starts_with("g4ad") {
        return Some(AMD);
    }
    match machine.split(|c: char| c.is_ascii_digit()).next()? {
        "g" | "gr" | "p" | "N" => Some(NVIDIA),
        "inf" | "trn" => Some(NEURON),
        series => series.starts_with("Standard_N").then_some(NVIDIA),
    }
}
