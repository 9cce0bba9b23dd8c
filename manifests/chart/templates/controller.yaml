{{- if include "poolguard.hasController" . }}
{{- $namespace := include "poolguard.namespace" . }}
{{- $selector := dict "app.kubernetes.io/name" "poolguard-controller" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolguard-controller
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  replicas: 1
  # Two at once could each taint one of the last two untainted nodes.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      {{- include "poolguard.podMetadata" (list . $selector) | nindent 6 }}
    spec:
      serviceAccountName: poolguard-controller
      {{- include "poolguard.podSpec" . | nindent 6 }}
      {{- with (.Values.controller).affinity | default .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
      - name: controller
        {{- include "poolguard.container" . | nindent 8 }}
        args:
        - controller
        - --admin-listen={{ .Values.ipv6 | ternary "[::]" "0.0.0.0" }}:8080
        - --namespace={{ $namespace | trimAll "\"" }}
        - --policy-configmap=poolguard
        ports:
        - {name: admin, containerPort: 8080}
        resources:
          {{- dig "controller" "resources" .Values.resources .Values.AsMap | toYaml | nindent 10 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolguard-controller
  {{- include "poolguard.serviceAccountMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolguard-controller
  {{- include "poolguard.clusterMetadata" . | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch, patch]
# To see whether a NoExecute taint would evict.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolguard-controller
  {{- include "poolguard.metadata" . | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [poolguard]
  verbs: [list, watch]
{{- include "poolguard.roleBindings" (list . "poolguard-controller") }}
{{- end }}
