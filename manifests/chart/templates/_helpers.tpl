{{/* poolguard's namespace is exempt from the policy, so it must not be whichever one kubectl happens to be in. */}}
{{- define "poolguard.namespace" -}}
{{ .Values.namespace | default (contains "poolguard" .Release.Namespace | ternary .Release.Namespace "poolguard") | quote }}
{{- end }}

{{- define "poolguard.image" -}}
{{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{- define "poolguard.selector" -}}
app.kubernetes.io/name: poolguard
{{- end }}

{{- define "poolguard.labels" -}}
{{ include "poolguard.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* What follows the name of an object in no namespace, and of one in ours. */}}
{{- define "poolguard.clusterMetadata" -}}
labels:
  {{- include "poolguard.labels" . | nindent 2 }}
{{- end }}

{{- define "poolguard.metadata" -}}
namespace: {{ include "poolguard.namespace" . }}
{{ include "poolguard.clusterMetadata" . }}
{{- end }}

{{- define "poolguard.webhookMetadata" -}}
name: poolguard
{{ include "poolguard.clusterMetadata" . }}
{{- if .Values.certManager.enabled }}
annotations:
  cert-manager.io/inject-ca-from: {{ include "poolguard.namespace" . | trimAll "\"" }}/poolguard
{{- end }}
{{- end }}

{{/* Takes the root context, a name, a path, a failure policy, and whether it is for our own namespace. */}}
{{- define "poolguard.webhook" -}}
{{- $root := index . 0 -}}
- name: {{ index . 1 }}.poolguard.dev
  clientConfig:
    service:
      name: poolguard
      namespace: {{ include "poolguard.namespace" $root }}
      path: {{ index . 2 }}
      port: {{ $root.Values.port }}
  failurePolicy: {{ index . 3 }}
  timeoutSeconds: {{ $root.Values.timeoutSeconds }}
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      {{- if index . 4 }}
      operator: In
      values: [{{ include "poolguard.namespace" $root }}]
      {{- else }}
      operator: NotIn
      values: [kube-system, {{ include "poolguard.namespace" $root }}]
      {{- end }}
{{- end }}
