//! Recognises network plugins. No pod starts without one, so theirs must never wait for a webhook.

use std::collections::BTreeMap;

use crate::api::WorkloadKind;
use crate::policy::{ALWAYS_EXEMPT, NamePatterns};
use crate::reports::workload_pods::WorkloadPods;
use crate::snapshot::Reference;

/// The namespaces that the plugins' installers create.
const NAMESPACES: [&str; 10] = [
    "calico-system",
    "tigera-operator",
    "kube-flannel",
    "cilium",
    "cilium-system",
    "kube-ovn",
    "ovn-kubernetes",
    "openshift-ovn-kubernetes",
    "openshift-sdn",
    "openshift-multus",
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

/// Each namespace that holds a network plugin, with the workload by which it was recognised.
pub fn namespaces(
    workloads: &BTreeMap<Reference, WorkloadPods<'_>>,
) -> BTreeMap<String, Reference> {
    let (daemon_sets, mut found) = (NamePatterns::from_iter(DAEMON_SETS), BTreeMap::new());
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
        if is_plugin && ![ALWAYS_EXEMPT, "default"].contains(&&*name.namespace) {
            found.entry(name.namespace.to_string()).or_insert_with(|| name.clone());
        }
    }
    found
}
