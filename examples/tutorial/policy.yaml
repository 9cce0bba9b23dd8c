# Drafted by poolguard init. Review its routes and allow rules, and any questions and warnings at its end.
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy

# Add-ons that run everywhere. These rules hold in every pool, and on the control plane.
allow:
- {namespaces: [monitoring], serviceAccounts: [node-exporter]}  # DaemonSet monitoring/node-exporter

# 1 node: cp-1
controlPlane:
  enabled: true

pools:
# 1 node: gpu-1
- name: gpu
  nodes: {matchLabels: {gpu: "true"}}
  taints: ["nvidia.com/gpu=present:NoSchedule"]
  route:
  - resources: [nvidia.com/gpu]  # Open to any pod that asks for one. To limit it, add namespaces.

# Warning: nothing is known to create these pods again, so they have no rule. They would be denied or moved.
#   Pod shop/scratch

# Warning: these run on nodes that their next pods will not get, and poolguard audit says why.
#   Deployment shop/web
