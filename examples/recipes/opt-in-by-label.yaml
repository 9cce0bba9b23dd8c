# Opting in by a label.
# yaml-language-server: $schema=../../docs/policy.schema.json
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
pools:
- name: arm64
  nodes: {matchLabels: {kubernetes.io/arch: arm64}}
  taints: ["arch=arm64:NoSchedule"]
  route:
  - namespaces: ["*"]
    podSelector: {matchLabels: {example.com/arch: arm64}}
