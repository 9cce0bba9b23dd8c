//! What a workload is to its cluster, which decides what a draft may grant it.

use std::sync::LazyLock;

use crate::api::Labels;
use crate::policy::NamePatterns;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    DaemonSet,
    /// Part of the cluster's own machinery.
    AddOn,
    Ordinary,
    /// A bare pod that nothing is known to create again.
    OneOff,
}

/// Where well-known add-ons install themselves. A suffix such as `-system` proves nothing, since tenants use it too.
const ADD_ON_NAMESPACES: [&str; 28] = [
    "amazon-cloudwatch",
    "app-routing-system",
    "capi-*",
    "cattle-*",
    "cdi",
    "cert-manager",
    "cluster-autoscaler",
    "external-dns",
    "flux-system",
    "gatekeeper-system",
    "gke-*",
    "gmp-system",
    "gpu-operator",
    "ingress-nginx",
    "istio-system",
    "karpenter",
    "keda",
    "kubevirt",
    "kueue-system",
    "kyverno",
    "longhorn-system",
    "metallb-system",
    "metrics-server",
    "node-feature-discovery",
    "nvidia-*",
    "rook-ceph",
    "system-upgrade",
    "volcano-system",
];
const ADD_ON_PRIORITY_CLASSES: [&str; 2] = ["system-cluster-critical", "system-node-critical"];

/// The keys of the labels that JupyterHub, Airflow, Spark, Dask and CI runners put on the pods that they spawn.
const SPAWNER_LABELS: [&str; 14] = [
    "hub.jupyter.org/*",
    "airflow-worker",
    "airflow_version",
    "dag_id",
    "kubernetes_executor",
    "kubernetes_pod_operator",
    "spark-role",
    "dask.org/*",
    "*.runner.gitlab.com/*",
    "actions-ephemeral-runner",
    "runner-pod",
    "jenkins",
    "jenkins/*",
    "buildkite.com/*",
];
/// Labels whose key is common, with the start of the value that a spawner gives them.
const SPAWNER_VALUES: [(&str, &str); 3] = [
    ("component", "singleuser-server"),
    ("app.kubernetes.io/component", "singleuser-server"),
    ("pod", "runner-"),
];

/// Any tenant can name a priority class, so that counts only with a service account of the workload's own.
pub fn is_add_on(namespace: &str, priority_class: &str, service_account: &str) -> bool {
    is_add_on_namespace(namespace)
        || ADD_ON_PRIORITY_CLASSES.contains(&priority_class) && service_account != "default"
}

pub fn is_add_on_namespace(namespace: &str) -> bool {
    static NAMESPACES: LazyLock<NamePatterns> =
        LazyLock::new(|| ADD_ON_NAMESPACES.into_iter().collect());
    NAMESPACES.contains(namespace)
}

/// Whether a bare pod's labels show that something keeps spawning its like.
pub fn is_spawned(labels: &Labels<'_>) -> bool {
    static KEYS: LazyLock<NamePatterns> = LazyLock::new(|| SPAWNER_LABELS.into_iter().collect());
    labels.keys().any(|key| KEYS.contains(key))
        || SPAWNER_VALUES
            .iter()
            .any(|(key, start)| labels.get(*key).is_some_and(|value| value.starts_with(start)))
}
