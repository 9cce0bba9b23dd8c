{{- if .Values.serviceMonitor.enabled }}
{{- $own := printf "job=\"poolguard\", namespace=%s" (include "poolguard.namespace" .) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: poolguard
  {{- include "poolguard.metadataWith" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "poolguard.selector" . | nindent 6 }}
  endpoints:
  - port: admin
{{- if include "poolguard.hasController" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: poolguard-controller
  {{- include "poolguard.metadataWith" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: poolguard-controller}
  podMetricsEndpoints:
  - port: admin
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: poolguard
  {{- include "poolguard.metadataWith" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  groups:
  - name: poolguard
    rules:
    - alert: PoolguardDown
      expr: absent(up{ {{- $own -}} } == 1)
      for: 2m
      labels: {severity: critical}
      annotations: {summary: "No replica answers, so pods that need routing or could trespass cannot be created."}
    - alert: PoolguardPolicyRefused
      expr: poolguard_policy_valid{ {{- $own -}} } == 0
      for: 2m
      labels: {severity: warning}
      annotations: {summary: "The policy in the ConfigMap is not in force, and new replicas cannot start."}
    - alert: PoolguardCertificateExpiring
      expr: (poolguard_certificate_expiry_timestamp_seconds{ {{- $own -}} } > 0) - time() < 14 * 86400
      labels: {severity: warning}
      annotations: {summary: "The serving certificate should have been renewed by now."}
    - alert: PoolguardRegistrationOutOfSync
      expr: poolguard_registration_in_sync{ {{- $own -}} } == 0
      for: 5m
      labels: {severity: warning}
      annotations: {summary: "The webhook configurations are missing, or do not fit the policy or the certificate."}
    - alert: PoolguardWatchFailing
      expr: rate(poolguard_watch_errors_total{ {{- $own -}} }[5m]) > 0
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "A watch keeps failing. The log says why."}
    - alert: PoolguardCacheStale
      expr: poolguard_watch_age_seconds{ {{- $own -}} } > 30
      for: 1m
      labels: {severity: critical}
      annotations: {summary: "A replica is cut off from the API server, and denies pods whose verdict needs what it cannot read."}
    {{- if include "poolguard.hasController" . }}
    {{- $controller := printf "job=\"poolguard-controller\", namespace=%s" (include "poolguard.namespace" .) }}
    - alert: PoolguardControllerDown
      expr: absent(poolguard_watch_synced{ {{- $controller -}}, resource="nodes"} == 1)
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "A pool's new nodes get no taint, so pods that the scheduler sends there stay Pending."}
    - alert: PoolguardNodesMissingTaints
      expr: poolguard_nodes_missing_taints{ {{- $controller -}} } > 0
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "The controller cannot taint some of a pool's nodes. Its log says which."}
    - alert: PoolguardAuditIncomplete
      expr: poolguard_audit_complete{ {{- $controller -}} } == 0
      for: 15m
      labels: {severity: warning}
      annotations: {summary: "The controller cannot watch all that it audits, so its findings are old or partial. Its log says why."}
    - alert: PoolguardEventsFailing
      expr: rate(poolguard_event_writes_total{ {{- $controller -}}, outcome="failed"}[5m]) > 0
      for: 15m
      labels: {severity: warning}
      annotations: {summary: "The controller cannot write its Events. Its log says why."}
    - alert: PoolguardPodsMisplaced
      expr: poolguard_pool_misplaced_pods{ {{- $controller -}} } > 0
      for: 15m
      labels: {severity: warning}
      annotations: {summary: "Pods run where the policy does not let them. poolguard audit names them, with a fix."}
    - alert: PoolguardWorkloadsWouldBeDenied
      expr: poolguard_pool_denied_workloads{ {{- $controller -}} } > 0
      for: 15m
      labels: {severity: warning}
      annotations: {summary: "Workloads could not replace a pod under this policy. poolguard audit names them, with a fix."}
    - alert: PoolguardNodesMismatched
      expr: poolguard_pool_nodes_missing_taint{ {{- $controller -}} } + poolguard_pool_nodes_missing_label{ {{- $controller -}} } > 0
      for: 30m
      labels: {severity: warning}
      annotations: {summary: "Nodes have a pool's labels but not its taints, or the reverse. poolguard audit names them."}
    - alert: PoolguardExceptionEnding
      expr: poolguard_pool_expiring_rules{ {{- $controller -}} } > 0
      labels: {severity: info}
      annotations: {summary: "An allow rule ends within a week. poolguard pools shows who uses it."}
    {{- end }}
{{- end }}
