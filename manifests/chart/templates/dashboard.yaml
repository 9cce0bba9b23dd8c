{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: poolguard-dashboard
  {{- include "poolguard.metadataWith" (dict "root" . "labels" .Values.dashboard.labels) | nindent 2 }}
data:
  poolguard.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
