# yaml-language-server: $schema=../../docs/policy.schema.json
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
allow:
- {namespaces: [monitoring], serviceAccounts: [node-exporter]}
pools:
- name: payments
  nodes: {matchLabels: {pool: payments}}
  taints: ["dedicated=payments:NoSchedule"]
  route:
  - namespaces: [payments]
- name: h100
  nodes: {matchLabels: {pool: h100}}
  taints: ["h100:NoSchedule"]
  route:
  - {namespaces: [research, speech], resources: [nvidia.com/gpu]}
  allow:
  - {namespaces: [vision], expires: 2027-01-12, reason: paper deadline}
- name: l4
  nodes: {matchLabels: {pool: l4}}
  taints: ["l4:NoSchedule"]
  route:
  - {namespaces: [search, shop, support], resources: [nvidia.com/gpu]}
- name: spot
  nodes: {matchLabels: {pool: spot}}
  taints: ["spot:NoSchedule"]
  placement: Preferred
  route:
  - namespaces: [ci]
  allow:
  - {namespaces: [search], expires: 2027-03-01, reason: reindexing}
- name: general
  nodes: {matchLabels: {pool: general}}
  default: true
