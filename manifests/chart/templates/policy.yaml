apiVersion: v1
kind: ConfigMap
metadata:
  name: poolguard
  {{- /* A policy that comes with a new image may have keys that the running replicas do not know. */}}
  {{- $annotations := dict "poolguard.dev/image" (include "poolguard.image" . | trimAll "\"") }}
  {{- include "poolguard.metadataWith" (dict "root" . "annotations" $annotations) | nindent 2 }}
data:
  {{- dict "policy.yaml" .Values.policy | toYaml | nindent 2 }}
