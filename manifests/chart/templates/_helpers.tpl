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

{{/*
Takes a dict: the context as "root", and optionally "labels" and "annotations", which win over the common ones.
An upgrade with --reuse-values may lack any value that is newer than 0.1.0.
*/}}
{{- define "poolguard.labelsAndAnnotations" -}}
{{- $values := .root.Values -}}
{{- $own := include "poolguard.selector" .root | fromYaml | merge (dict "app.kubernetes.io/version" .root.Chart.AppVersion) -}}
{{- $labels := mergeOverwrite (dict) ($values.commonLabels | default dict) $own (.labels | default dict) -}}
{{- $annotations := mergeOverwrite (dict) ($values.commonAnnotations | default dict) (.annotations | default dict) -}}
labels:
  {{- toYaml $labels | nindent 2 }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What follows the name of an object in no namespace, and of one in ours. */}}
{{- define "poolguard.clusterMetadata" -}}
{{ include "poolguard.labelsAndAnnotations" (dict "root" .) }}
{{- end }}

{{- define "poolguard.metadata" -}}
{{ include "poolguard.metadataWith" (dict "root" .) }}
{{- end }}

{{/* The same, from the dict that poolguard.labelsAndAnnotations takes. */}}
{{- define "poolguard.metadataWith" -}}
namespace: {{ include "poolguard.namespace" .root }}
{{ include "poolguard.labelsAndAnnotations" . }}
{{- end }}

{{- define "poolguard.serviceAccountMetadata" -}}
{{ include "poolguard.metadataWith" (dict "root" . "annotations" (.Values.serviceAccount).annotations) }}
{{- end }}

{{/* Takes the root context and the labels that select the pod. */}}
{{- define "poolguard.podMetadata" -}}
{{- $root := index . 0 -}}
{{- range $value, $labels := pick $root.Values "commonLabels" "podLabels" -}}
{{- range $label, $_ := pick ($labels | default dict) "app.kubernetes.io/name" "pod-template-hash" -}}
{{- fail (printf "%s may not set %s, which selects poolguard's pods" $value $label) -}}
{{- end -}}
{{- end -}}
{{- $labels := mergeOverwrite (dict) ($root.Values.podLabels | default dict) (index . 1) -}}
{{ include "poolguard.labelsAndAnnotations" (dict "root" $root "labels" $labels "annotations" $root.Values.podAnnotations) }}
{{- end }}

{{- define "poolguard.webhookMetadata" -}}
{{- /* Otherwise AKS edits each namespaceSelector, which exempts more namespaces and makes the next upgrade conflict. */ -}}
{{- $annotations := dict "admissions.enforcer/disabled" "true" -}}
{{- if .Values.certManager.enabled -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/poolguard" (include "poolguard.namespace" . | trimAll "\"")) -}}
{{- end -}}
{{ include "poolguard.labelsAndAnnotations" (dict "root" . "annotations" $annotations) }}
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
{{- with .Values.extraEnv }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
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
