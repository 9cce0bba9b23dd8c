{{- $namespace := include "poolguard.namespace" . | trimAll "\"" }}
{{- $everywhere := .Values.ipv6 | ternary "[::]" "0.0.0.0" }}
{{- $mounts := dict }}
{{- if .Values.certManager.enabled }}
{{- $_ := set $mounts "tls" (dict "secret" (dict "secretName" "poolguard-issued-tls")) }}
{{- end }}
{{- if .Values.clientCA }}
{{- $_ := set $mounts "client-ca" (dict "configMap" (dict "name" "poolguard-client-ca")) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolguard
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "poolguard.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "poolguard.podMetadata" (list . (include "poolguard.selector" . | fromYaml)) | nindent 6 }}
    spec:
      serviceAccountName: poolguard
      {{- include "poolguard.podSpec" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      # The drain, and then the requests in flight.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 20 }}
      topologySpreadConstraints:
      {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
      - topologyKey: {{ $key }}
        whenUnsatisfiable: {{ $otherwise }}
        maxSkew: 1
        nodeTaintsPolicy: Honor
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            {{- include "poolguard.selector" $ | nindent 12 }}
      {{- end }}
      containers:
      - name: poolguard
        {{- include "poolguard.container" . | nindent 8 }}
        args:
        - serve
        - --listen={{ $everywhere }}:{{ .Values.port }}
        - --admin-listen={{ $everywhere }}:8080
        - --namespace={{ $namespace }}
        - --service=poolguard
        - --policy-configmap=poolguard
        - --webhook-configuration=poolguard
        - --last-webhook-configuration=zzzz-poolguard
        - --drain-seconds={{ .Values.drainSeconds }}
        {{- if .Values.certManager.enabled }}
        - --tls-cert=/etc/poolguard/tls/tls.crt
        - --tls-key=/etc/poolguard/tls/tls.key
        {{- else }}
        - --tls-secret=poolguard-tls
        {{- end }}
        {{- if .Values.clientCA }}
        - --client-ca=/etc/poolguard/client-ca/ca.crt
        {{- end }}
        {{- range .Values.trustedSchedulers }}
        - {{ printf "--trusted-scheduler=%s" . | replace "$" "$$" | quote }}
        {{- end }}
        ports:
        - {name: webhook, containerPort: {{ .Values.port }}}
        - {name: admin, containerPort: 8080}
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
      {{- if $mounts }}
        volumeMounts:
        {{- range $name, $_ := $mounts }}
        - {name: {{ $name }}, mountPath: /etc/poolguard/{{ $name }}, readOnly: true}
        {{- end }}
      volumes:
      {{- range $name, $source := $mounts }}
      - {{ set $source "name" $name | toJson }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: poolguard
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "poolguard.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: poolguard
  {{- include "poolguard.clusterMetadata" . | nindent 2 }}
# The highest that is not reserved for the system.
value: 1000000000
description: For the poolguard admission webhook.
{{- end }}
