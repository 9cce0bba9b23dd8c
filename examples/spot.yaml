# yaml-language-server: $schema=../docs/policy.schema.json
# Batch work prefers spot nodes, and falls back to ordinary ones when there are none.
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
pools:
- name: spot
  nodes: {matchLabels: {cloud.google.com/gke-spot: "true"}}
  taints: ["cloud.google.com/gke-spot=true:NoSchedule"]
  placement: Preferred
  weight: 80
  route:
  - namespaces: [ci, batch-*]
  # Any team may opt a pod in with a label.
  - {namespaces: ["*"], podSelector: {matchLabels: {interruptible: "true"}}}
  # Or bring the toleration itself.
  allow:
  - namespaces: ["*"]
