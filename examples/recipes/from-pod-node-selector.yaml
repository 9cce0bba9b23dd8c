# Moving from PodNodeSelector.
# yaml-language-server: $schema=../../docs/policy.schema.json
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
pools:
- name: payments
  nodes: {matchLabels: {pool: payments}}       # node-selector: pool=payments
  taints: ["dedicated=payments:NoSchedule"]    # defaultTolerations
  route:
  - namespaces: [payments]
- name: general
  nodes: {matchLabels: {pool: general}}        # clusterDefaultNodeSelector: pool=general
  default: true
