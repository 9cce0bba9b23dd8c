# H100s for research, and L4s for all.
# yaml-language-server: $schema=../../docs/policy.schema.json
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
pools:
- name: h100
  nodes: {matchLabels: {karpenter.sh/nodepool: h100}}
  taints: ["nvidia.com/gpu:NoSchedule"]
  route:
  - {namespaces: [research], resources: [nvidia.com/gpu]}
  spill: true
- name: l4
  nodes: {matchLabels: {karpenter.sh/nodepool: l4}}
  taints: ["nvidia.com/gpu:NoSchedule"]
  route:
  - resources: [nvidia.com/gpu]
