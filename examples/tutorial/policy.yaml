# Drafted by poolguard init. Review its routes, and its allow rules, which admit whatever can get in today.
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy

# 1 node: cp-1
controlPlane:
  enabled: true
  allow:
  - {namespaces: [monitoring], serviceAccounts: [node-exporter]}  # DaemonSet monitoring/node-exporter

pools:
# 1 node: gpu-1
- name: gpu
  nodes: {matchLabels: {gpu: "true"}}
  taints: ["nvidia.com/gpu=present:NoSchedule"]
  route:  # Open to any pod that asks for one. To limit it, add namespaces.
  - resources: [nvidia.com/gpu]
  allow:
  - {namespaces: [monitoring], serviceAccounts: [node-exporter]}  # DaemonSet monitoring/node-exporter
