# Moving from Kyverno rules.
# yaml-language-server: $schema=../../docs/policy.schema.json
apiVersion: poolguard.dev/v1alpha1
kind: PlacementPolicy
mode: Audit
controlPlane:                                  # A rule against control-plane tolerations
  allow:
  - namespaces: [monitoring]                   # Its exclude
pools:
- name: sandbox
  nodes: {matchLabels: {pool: sandbox}}        # The nodeSelector that it adds
  taints: ["sandbox=true:NoSchedule"]          # The toleration that it adds
  runtimeClassName: gvisor
  route:
  - namespaceSelector: {matchLabels: {untrusted: "true"}}  # Its match
