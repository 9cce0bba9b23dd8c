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

{{/* Takes the root context, a name, a path, a failure policy, whether it is for our own namespace, and optionally a timeout. */}}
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
  timeoutSeconds: {{ index (append . $root.Values.timeoutSeconds) 5 }}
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

{{/* The fields of a pod's spec that the webhook and the controller share. */}}
{{- define "poolguard.podSpec" -}}
priorityClassName: {{ .Values.priorityClassName | default "poolguard" | quote }}
{{- range $field, $value := pick .Values "nodeSelector" "tolerations" "imagePullSecrets" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The same for their containers. */}}
{{- define "poolguard.container" -}}
image: {{ include "poolguard.image" . }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 2
  timeoutSeconds: 2
livenessProbe:
  httpGet: {path: /healthz, port: admin}
  timeoutSeconds: 5
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Empty if the controller is off. An upgrade with --reuse-values has no such value, and gets it. */}}
{{- define "poolguard.hasController" -}}
{{ dig "controller" "enabled" true .Values.AsMap | ternary "true" "" }}
{{- end }}

{{/* Takes the root context and a name. Binds the service account of that name to its two roles. */}}
{{- define "poolguard.roleBindings" }}
{{- $root := index . 0 }}
{{- $name := index . 1 }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- include (eq $kind "Role" | ternary "poolguard.metadata" "poolguard.clusterMetadata") $root | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ include "poolguard.namespace" $root }}}
{{- end }}
{{- end }}
