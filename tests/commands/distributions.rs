//! Clusters with the labels, taints and add-ons that each distribution is known for.

use serde_json::Value;

use crate::support::command::{host, within};
use crate::support::objects::{ONE_GPU, TOLERATE_ALL, named, pod, tolerate, workload};

const ROLE: &str = "node-role.kubernetes.io";

/// A workload from `"KIND NAMESPACE/NAME"`, under a service account of its own name.
pub fn app(description: &str, fields: &[&str]) -> Value {
    let (kind, (namespace, name)) = description
        .split_once(' ')
        .map(|(kind, rest)| (kind, rest.split_once('/').unwrap()))
        .unwrap();
    let mut pod = pod(fields);
    pod["spec"]["serviceAccountName"] = name.into();
    within(namespace, named(name, workload(kind, &pod)))
}

fn cluster(nodes: &[&str], apps: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let usual = [
        app("DaemonSet kube-system/kube-proxy", &[TOLERATE_ALL]),
        app(
            "DaemonSet monitoring/node-exporter",
            &["tolerations: [{operator: Exists, effect: NoSchedule}]"],
        ),
        app("Deployment shop/web", &[]),
    ];
    nodes
        .iter()
        .map(|node| host(&format!("{node} kubernetes.io/os=linux")))
        .chain(usual)
        .chain(apps)
        .collect()
}

pub fn kubeadm() -> Vec<Value> {
    cluster(
        &[
            &format!("cp-1 {ROLE}/control-plane {ROLE}/control-plane:NoSchedule"),
            "worker-1 rack=a",
            "gpu-1 rack=a gpu=true nvidia.com/gpu.present=true nvidia.com/gpu=present:NoSchedule +nvidia.com/gpu=8",
            "gpu-2 rack=b gpu=true nvidia.com/gpu.present=true nvidia.com/gpu=present:NoSchedule +nvidia.com/mig-1g.10gb=7",
            "db-1 rack=b node-type=database dedicated=database:NoExecute node.kubernetes.io/disk-pressure:NoSchedule",
        ],
        [
            app("DaemonSet calico-system/calico-node", &[TOLERATE_ALL, "hostNetwork: true"]),
            app("Deployment tigera-operator/tigera-operator", &[TOLERATE_ALL]),
            app("DaemonSet metallb-system/speaker", &[&tolerate(&format!("{ROLE}/control-plane"))]),
            app("DaemonSet gpu-operator/device-plugin", &[&tolerate("nvidia.com/gpu")]),
            app("StatefulSet bank/postgres", &[&tolerate("dedicated")]),
            app("Job ml/train", &[ONE_GPU]),
        ],
    )
}

pub fn k3s() -> Vec<Value> {
    cluster(&[&format!("server {ROLE}/control-plane=true {ROLE}/master=true"), "agent"], [])
}

pub fn rke2() -> Vec<Value> {
    cluster(
        &[
            &format!(
                "server {ROLE}/control-plane=true {ROLE}/etcd=true CriticalAddonsOnly=true:NoExecute"
            ),
            "agent",
        ],
        [
            app("DaemonSet kube-system/rke2-canal", &[TOLERATE_ALL, "hostNetwork: true"]),
            app(
                "Deployment cattle-system/cattle-cluster-agent",
                &[&tolerate("CriticalAddonsOnly")],
            ),
        ],
    )
}

pub fn eks() -> Vec<Value> {
    let gpu = "karpenter.sh/nodepool=gpu karpenter.sh/capacity-type=on-demand +nvidia.com/gpu=1";
    cluster(
        &[
            "ip-1 eks.amazonaws.com/nodegroup=system CriticalAddonsOnly=true:NoSchedule",
            "ip-2 karpenter.sh/nodepool=default karpenter.sh/capacity-type=on-demand karpenter.sh/disrupted:NoSchedule",
            &format!(
                "ip-3 {gpu} karpenter.k8s.aws/instance-gpu-name=a10g nvidia.com/gpu=true:NoSchedule"
            ),
            &format!("ip-4 {gpu} karpenter.k8s.aws/instance-gpu-name=t4 nvidia.com/gpu:NoSchedule"),
            "ip-5 karpenter.sh/nodepool=inferentia aws.amazon.com/neuron=true:NoSchedule +aws.amazon.com/neuroncore=2",
        ],
        [
            app("Deployment karpenter/karpenter", &[&tolerate("CriticalAddonsOnly")]),
            app("Deployment ml/serve", &[ONE_GPU]),
        ],
    )
}

pub fn gke() -> Vec<Value> {
    let (pool, gpu) = (
        "cloud.google.com/gke-nodepool",
        "nvidia.com/gpu=present:NoSchedule +nvidia.com/gpu=1 cloud.google.com/gke-accelerator",
    );
    let spot = "cloud.google.com/gke-spot=true cloud.google.com/gke-spot=true:NoSchedule";
    cluster(
        &[
            &format!("gke-1 {pool}=default"),
            &format!("gke-2 {pool}=l4 {gpu}=nvidia-l4"),
            &format!("gke-3 {pool}=t4-spot {gpu}=nvidia-tesla-t4 {spot}"),
            &format!("gke-4 {pool}=spot {spot}"),
        ],
        [
            app("DaemonSet gmp-system/collector", &[TOLERATE_ALL]),
            app("CronJob ml/nightly", &[ONE_GPU, &tolerate("cloud.google.com/gke-spot")]),
        ],
    )
}

pub fn aks() -> Vec<Value> {
    let (pool, spot) =
        ("kubernetes.azure.com/agentpool", "kubernetes.azure.com/scalesetpriority=spot");
    cluster(
        &[
            &format!(
                "aks-1 {pool}=system kubernetes.azure.com/mode=system CriticalAddonsOnly=true:NoSchedule"
            ),
            &format!("aks-2 {pool}=user"),
            &format!(
                "aks-3 {pool}=gpunp kubernetes.azure.com/accelerator=nvidia sku=gpu:NoSchedule +nvidia.com/gpu=1"
            ),
            &format!("aks-4 {pool}=cheap {spot} {spot}:NoSchedule"),
        ],
        [
            app("Deployment gatekeeper-system/gatekeeper", &[&tolerate("CriticalAddonsOnly")]),
            app("DaemonSet gpu-resources/nvidia-device-plugin", &[&tolerate("sku")]),
        ],
    )
}
