# A pool for each team.
# yaml-language-server: $schema=../../docs/policy.schema.json
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
allow:
- {namespaces: [monitoring], serviceAccounts: [node-exporter]}
pools:
- name: team
  perNamespaceLabel: team
  nodes: {matchLabels: {team: $(value)}}
  taints: ["dedicated=$(value):NoSchedule"]
