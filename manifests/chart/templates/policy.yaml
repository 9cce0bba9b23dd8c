apiVersion: v1
kind: ConfigMap
metadata:
  name: poolguard
  {{- /* A policy that comes with a new image may have keys that the running replicas do not know. */}}
  {{- $annotations := dict "poolguard.dev/image" (include "poolguard.image" . | trimAll "\"") }}
  {{- include "poolguard.metadataWith" (dict "root" . "annotations" $annotations) | nindent 2 }}
data:
  {{- $files := dict }}
  {{- range $name, $text := .Values.policies }}
  {{- $_ := set $files (printf "%s.yaml" $name) $text }}
  {{- end }}
  {{- if and .Values.policy (hasKey $files "policy.yaml") }}
  {{- fail "policy and policies.policy are the same file. Rename one" }}
  {{- end }}
  {{- if or .Values.policy (not $files) }}
  {{- $_ := set $files "policy.yaml" (.Values.policy | default (.Files.Get "built-in.yaml")) }}
  {{- end }}
  {{- toYaml $files | nindent 2 }}
