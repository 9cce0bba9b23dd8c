//! Taints that come and go with a node's state. They reserve nothing, so a node is judged as it
//! will be once they have lifted.

use super::{CORDON_KEY, Taint, Toleration, TolerationOperator};

/// Set and lifted by Kubernetes, autoscalers and node agents. A policy that lists one is refused,
/// so a key that is added here breaks policies that load today. Add it to [`is_transient`].
const NODE_STATE_KEYS: [&str; 25] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    CORDON_KEY,
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.cluster.x-k8s.io/uninitialized",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "karpenter.sh/unregistered",
    "cloud.google.com/impending-node-termination",
    "remediator.kubernetes.azure.com/unschedulable",
    "weave.works/kured-node-reboot",
    "kubevirt.io/drain",
    "cni.istio.io/not-ready",
    "s3.csi.aws.com/agent-not-ready",
    "node.cilium.io/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
];

/// Families whose members a cluster's admins name, for Karpenter or cluster-autoscaler to overlook.
const TRANSIENT_PREFIXES: [&str; 4] = [
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
];

/// Whether taints with this key are transient under every policy, since none may list them.
pub fn is_node_state_key(key: &str) -> bool {
    NODE_STATE_KEYS.contains(&key) || key.starts_with("aws-node-termination-handler/")
}

/// A `value` of `None` asks about every taint with the key.
fn is_transient(key: &str, value: Option<&str>) -> bool {
    match key {
        // Set on AWS while a volume is stuck attaching.
        "NodeWithImpairedVolumes" => true,
        // Set on a managed node group's old nodes during an update. Other values are the admin's.
        "eks.amazonaws.com/nodegroup" => value == Some("unschedulable"),
        _ => {
            is_node_state_key(key)
                || TRANSIENT_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        }
    }
}

impl Taint {
    /// Whether it is expected to lift. A pool that lists it overrules this for its own nodes.
    pub fn is_transient(&self) -> bool {
        is_transient(&self.key, Some(&self.value))
    }
}

impl Toleration<'_> {
    /// Whether every taint that it matches is transient.
    pub fn matches_only_transient_taints(&self) -> bool {
        is_transient(&self.key, (self.operator == TolerationOperator::Equal).then_some(&self.value))
    }
}
