# A default pool.
# yaml-language-server: $schema=../../docs/policy.schema.json
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
pools:
- name: gpu
  nodes: {matchLabels: {pool: gpu}}
  taints: ["nvidia.com/gpu:NoSchedule"]
  route:
  - resources: [nvidia.com/gpu]
- name: spot
  nodes: {matchLabels: {pool: spot}}
  taints: ["spot=true:NoSchedule"]
  placement: Preferred
  route:
  - namespaces: [ci]
- name: general
  nodes: {matchLabels: {pool: general}}
  default: true
