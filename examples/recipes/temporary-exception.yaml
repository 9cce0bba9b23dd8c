# A temporary exception.
# yaml-language-server: $schema=../../docs/policy.schema.json
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
pools:
- name: h100
  nodes: {matchLabels: {karpenter.sh/nodepool: h100}}
  taints: ["nvidia.com/gpu:NoSchedule"]
  route:
  - {namespaces: [research], resources: [nvidia.com/gpu]}
  allow:
  - {namespaces: [vision], expires: 2027-03-01, reason: paper deadline}
