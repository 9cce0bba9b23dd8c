{{- if ne (include "poolguard.namespace" .) (quote .Release.Namespace) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "poolguard.namespace" . }}
  {{- $labels := dict "pod-security.kubernetes.io/enforce" "restricted" "pod-security.kubernetes.io/warn" "restricted" }}
  {{- include "poolguard.labelsAndAnnotations" (dict "root" . "labels" $labels) | nindent 2 }}
{{- end }}
