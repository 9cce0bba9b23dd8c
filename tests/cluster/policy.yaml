apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
exempt: [kube-flannel]
controlPlane:
  allow:
  - &exporter {namespaces: [monitoring], serviceAccounts: [node-exporter]}
  - {namespaces: [debugging], groups: [tenants]}
pools:
- name: gpu
  nodes: {matchLabels: {gpu: "true"}}
  taints: ["nvidia.com/gpu=present:NoSchedule"]
  route:
  - resources: [nvidia.com/gpu, nvidia.com/mig-*]
  - deviceClasses: [gpu.nvidia.com]
  allow: [*exporter, {namespaces: [gpu-operator]}]
  tolerations:
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 900}
- name: payments
  nodes: {matchLabels: {team: payments}}
  taints: ["dedicated=payments:NoExecute"]
  route:
  - namespaceSelector: {matchLabels: {team: payments}}
  allow: [*exporter]
- name: ledger
  nodes: {matchLabels: {ledger: "true"}}
  taints: ["ledger:NoSchedule"]
  onTrespass: Fence
  route:
  - namespaces: [two-pools]
  allow: [*exporter]
- name: spot
  nodes: {matchLabels: {spot: "true"}}
  taints: ["spot=true:NoSchedule"]
  placement: Preferred
  route:
  - namespaces: [batch-*]
  allow: [*exporter]
- name: warned
  mode: Warn
  nodes: {matchLabels: {trial: warn}}
  taints: ["warn:NoSchedule"]
  route:
  - namespaces: [warn-member]
  allow: [*exporter]
- name: audited
  mode: Audit
  nodes: {matchLabels: {trial: audit}}
  taints: ["audit:NoSchedule"]
  route:
  - namespaces: [audit-member]
