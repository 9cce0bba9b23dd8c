//! What the clouds' labels say about a node.

use crate::api::{NODE_POOL_LABEL, Node};

pub const ARCH_LABEL: &str = "kubernetes.io/arch";

/// Each names the set of like nodes that an autoscaler makes.
pub const NODE_GROUP_LABELS: [&str; 7] = [
    NODE_POOL_LABEL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
];

/// Each with its value on a node that the cloud may take back.
pub const SPOT_LABELS: [(&str, &str); 5] = [
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
];

/// Those that a cloud sets from the start, and then one that NVIDIA's operator sets after boot.
const ACCELERATOR_MODEL_LABELS: [&str; 7] = [
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "nvidia.com/gpu.product",
];

pub fn label<'n>(node: &'n Node, key: &str) -> Option<&'n str> {
    node.labels.get(key).map(|value| &**value)
}

/// The label and value of its node group.
pub fn node_group(node: &Node) -> Option<(&'static str, &str)> {
    NODE_GROUP_LABELS.into_iter().find_map(|key| Some((key, label(node, key)?)))
}

/// The label and value that mark it as spot.
pub fn spot_label(node: &Node) -> Option<(&'static str, &'static str)> {
    SPOT_LABELS.into_iter().find(|(key, value)| label(node, key) == Some(value))
}

/// The model of its accelerators, or else the family of its machine, which implies one.
pub fn accelerator_model(node: &Node) -> Option<&str> {
    let family = || {
        label(node, "karpenter.k8s.aws/instance-family")
            .or_else(|| label(node, "node.kubernetes.io/instance-type")?.split('.').next())
    };
    ACCELERATOR_MODEL_LABELS.iter().find_map(|key| label(node, key)).or_else(family)
}
