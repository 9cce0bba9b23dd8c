//! The rules, case by case, with no server or cluster.

mod admitted_for;
mod bindings;
mod candidates;
mod control_plane;
mod custom_workloads;
mod lookups;
mod messages;
mod modes;
mod routing;
mod transient_taints;
mod trespass;
mod updates;
mod workloads;

use crate::support::in_process::InProcessWebhook;

const POOLS: &str = "
pools:
- name: gpu
  nodes: {matchLabels: {gpu: 'true'}}
  taints: ['nvidia.com/gpu=present:NoSchedule']
  route: [{resources: [nvidia.com/gpu, nvidia.com/mig-*]}, {deviceClasses: [gpu.nvidia.com]}]
  allow: [{namespaces: [gpu-operator]}]
- name: payments
  nodes: {matchLabels: {team: payments}}
  taints: ['dedicated=true:NoExecute']
  route: [{namespaces: [payments]}]
";

const KUBEADM: &str =
    "cp node-role.kubernetes.io/control-plane node-role.kubernetes.io/control-plane:NoSchedule";
const NODES: [&str; 4] = [
    KUBEADM,
    "worker",
    "gpu-1 gpu=true nvidia.com/gpu=present:NoSchedule",
    "payments-1 team=payments dedicated=true:NoExecute",
];

fn cluster() -> InProcessWebhook {
    InProcessWebhook::new(POOLS).with_nodes(&NODES)
}
