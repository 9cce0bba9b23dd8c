apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolguard
  {{- include "poolguard.serviceAccountMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolguard
  {{- include "poolguard.clusterMetadata" . | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [nodes, namespaces]
  verbs: [get, list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get, list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaimtemplates]
  verbs: [get, list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses]
  verbs: [list, watch]
# A binding carries no pod spec.
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [poolguard, zzzz-poolguard]
  verbs: [list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolguard
  {{- include "poolguard.metadata" . | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [poolguard]
  verbs: [get, list, watch]
{{- if not .Values.certManager.enabled }}
# create and patch put the Secret back if it is deleted.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [poolguard-tls]
  verbs: [get, list, watch, update, create, patch]
{{- end }}
{{- include "poolguard.roleBindings" (list . "poolguard") }}
