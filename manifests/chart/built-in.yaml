# Guards the control plane, and gives GPU pods their vendor's usual toleration. Reserves no pool.
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
pools:
- name: nvidia-gpu
  taints: ["nvidia.com/gpu:NoSchedule"]
  route:
  - resources: [nvidia.com/gpu, nvidia.com/gpu.shared, nvidia.com/mig-*]
  - deviceClasses: [gpu.nvidia.com, mig.nvidia.com]
  allow:
  - namespaces: ["*"]
- name: amd-gpu
  taints: ["amd.com/gpu:NoSchedule"]
  route:
  - resources: [amd.com/gpu]
  - deviceClasses: [gpu.amd.com]
  allow:
  - namespaces: ["*"]
