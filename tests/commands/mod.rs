//! The command line, as a user runs it on files.

mod audit;
mod check;
mod custom_workloads;
mod diff;
mod explain;
mod init;
mod init_grants;
mod init_routes;
mod kubeconfig;
mod manifests;
mod manual;
mod pending_pods;
mod policy_files;
mod policy_warnings;
mod pool_fields;
mod pools;
mod preview;
mod recipes;
mod repository;
mod restarts;
mod terminal;

pub use manifests::QUIRKS;

const GPU_POLICY: &str = r#"
pools:
- name: gpu
  nodes: {matchLabels: {gpu: "true"}}
  taints: ["gpu=true:NoSchedule"]
  route:
  - resources: [nvidia.com/gpu]
  - deviceClasses: [gpu.nvidia.com]
"#;
const CONTROL_PLANE_NODE: &str =
    "cp node-role.kubernetes.io/control-plane node-role.kubernetes.io/control-plane:NoSchedule";
