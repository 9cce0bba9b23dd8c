apiVersion: v1
kind: Service
metadata:
  name: poolguard
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "poolguard.selector" . | nindent 4 }}
  ports:
  - {name: webhook, port: {{ .Values.port }}, targetPort: webhook}
  - {name: admin, port: 8080, targetPort: admin}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: poolguard
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "poolguard.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  {{- range $port, $peers := dict "webhook" .Values.networkPolicy.webhookFrom "admin" .Values.networkPolicy.metricsFrom }}
  - ports: [{port: {{ $port }}}]
    {{- with $peers }}
    from: {{ toJson . }}
    {{- end }}
  {{- end }}
{{- if include "poolguard.hasController" . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: poolguard-controller
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: poolguard-controller}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: admin}]
    {{- with .Values.networkPolicy.metricsFrom }}
    from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
