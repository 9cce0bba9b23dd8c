//! Finds the namespaces whose pods must never wait for a webhook: the network plugin's, without which no pod
//! starts, and OpenShift's own.

use std::collections::BTreeMap;

use crate::api::WorkloadKind;
use crate::policy::{ALWAYS_EXEMPT, NamePatterns};
use crate::reports::workload_pods::WorkloadPods;
use crate::snapshot::{ClusterSnapshot, Reference};

/// OpenShift refuses such a name to a user's project.
const OPENSHIFT_NAMESPACES: &str = "openshift-*";
/// One of these shows that the cluster is OpenShift, and not one with a namespace that is named like it.
const SURELY_OPENSHIFT: [&str; 6] = [
    "openshift-kube-apiserver",
    "openshift-etcd",
    "openshift-config",
    "openshift-ovn-kubernetes",
    "openshift-sdn",
    "openshift-multus",
];
const OPENSHIFT_NODE_LABEL: &str = "node.openshift.io/os_id";

/// The namespaces that the plugins' installers create.
const NAMESPACES: [&str; 7] = [
    "calico-system",
    "tigera-operator",
    "kube-flannel",
    "cilium",
    "cilium-system",
    "kube-ovn",
    "ovn-kubernetes",
];
/// In any other namespace, a plugin is a DaemonSet with one of these names. It must also use
/// `hostNetwork`, since anyone can choose a name.
const DAEMON_SETS: [&str; 11] = [
    "calico-node",
    "*canal",
    "cilium",
    "kube-flannel*",
    "weave-net",
    "antrea-agent",
    "kube-router",
    "kube-ovn-cni",
    "ovnkube-node",
    "kindnet",
    "*multus*",
];

/// Each entry of `exempt`, with the reason for it.
pub fn namespaces(
    snapshot: &ClusterSnapshot,
    workloads: &BTreeMap<Reference, WorkloadPods<'_>>,
) -> BTreeMap<String, String> {
    let (daemon_sets, mut found) = (NamePatterns::from_iter(DAEMON_SETS), BTreeMap::new());
    let mut namespaces = snapshot.namespaces().chain(workloads.keys().map(|name| &*name.namespace));
    let is_openshift = namespaces.any(|namespace| SURELY_OPENSHIFT.contains(&namespace))
        || snapshot.hosts.values().any(|info| info.node.labels.contains_key(OPENSHIFT_NODE_LABEL));
    if is_openshift {
        found.insert(
            OPENSHIFT_NAMESPACES.into(),
            "OpenShift's operators roll out the control plane with bare pods".into(),
        );
    }
    let covered = NamePatterns::from_iter(
        [ALWAYS_EXEMPT, "default"].into_iter().chain(is_openshift.then_some(OPENSHIFT_NAMESPACES)),
    );
    for (name, workload) in workloads {
        let uses_host_network = || {
            workload.representatives().iter().any(|representative| {
                representative.pod.pod().is_ok_and(|pod| pod.spec.host_network)
            })
        };
        let is_plugin = NAMESPACES.contains(&&*name.namespace)
            || *name.kind == *WorkloadKind::DaemonSet.name()
                && daemon_sets.contains(&name.name)
                && uses_host_network();
        if is_plugin && !covered.contains(&name.namespace) {
            found
                .entry(name.namespace.to_string())
                .or_insert_with(|| format!("The network plugin: {name}"));
        }
    }
    found
}
