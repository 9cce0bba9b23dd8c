{{- if ne (include "poolguard.namespace" .) (quote .Release.Namespace) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "poolguard.namespace" . }}
  labels:
    {{- include "poolguard.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
{{- end }}
