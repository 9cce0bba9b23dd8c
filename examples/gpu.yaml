# yaml-language-server: $schema=../docs/policy.schema.json
# GPU nodes are for pods that use a GPU. Those pods need no tolerations or affinity of their own.
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
pools:
- name: gpu
  nodes: {matchLabels: {gpu: "true"}}
  taints: ["nvidia.com/gpu=present:NoSchedule"]
  route:
  - resources: [nvidia.com/gpu, nvidia.com/mig-*]
  - deviceClasses: [gpu.nvidia.com, mig.nvidia.com]
  # Drivers and device plugins ask for no GPU, and bring their own tolerations.
  allow:
  - namespaces: [gpu-operator]
  # A training run waits 15 minutes for its node to come back, not the usual 5.
  tolerations:
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 900}
