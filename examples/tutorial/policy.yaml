# Drafted by poolguard init. Its allow rules admit whatever can get in today, so review them.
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
  route:
  - resources: [nvidia.com/gpu]
  allow:
  - {namespaces: [monitoring], serviceAccounts: [node-exporter]}  # DaemonSet monitoring/node-exporter
