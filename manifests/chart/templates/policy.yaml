apiVersion: v1
kind: ConfigMap
metadata:
  name: poolguard
  {{- include "poolguard.metadata" . | nindent 2 }}
  annotations:
    # A policy that comes with a new image may have keys that the running replicas do not know.
    poolguard.dev/image: {{ include "poolguard.image" . }}
data:
  {{- dict "policy.yaml" .Values.policy | toYaml | nindent 2 }}
