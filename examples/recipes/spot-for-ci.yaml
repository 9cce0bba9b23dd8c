# CI prefers spot, and production never runs there.
# yaml-language-server: $schema=../../docs/policy.schema.json
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
pools:
- name: spot
  nodes: {matchLabels: {karpenter.sh/capacity-type: spot}}
  taints: ["spot=true:NoSchedule"]
  placement: Preferred
  route:
  - namespaces: [ci, ci-*]
