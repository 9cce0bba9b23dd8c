# yaml-language-server: $schema=../docs/policy.schema.json
# The payments team runs only on its own nodes, and nobody else runs there.
# Namespace labels come from the cluster, so serve this one in a pod or with --kubeconfig.
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
exempt: [kube-flannel]
controlPlane:
  allow:
  - &node-exporter {namespaces: [monitoring], serviceAccounts: [node-exporter]}
  - groups: [sre]
pools:
- name: payments
  nodes: {matchLabels: {node-type: dedicated}}
  taints: ["dedicated=true:NoExecute"]
  route:
  - namespaceSelector: {matchLabels: {team: payments}}
  allow:
  - *node-exporter
