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
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [list, create, patch, delete]}
# What the audit reads.
- {apiGroups: [""], resources: [namespaces, pods, replicationcontrollers, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates, deviceclasses], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
- {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch]}
# The custom workloads that it knows.
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs, raycronjobs, rayservices], verbs: [list, watch]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
- {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mxjobs, mpijobs, notebooks], verbs: [list, watch]}
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs, trainingruntimes, clustertrainingruntimes], verbs: [list, watch]}
- {apiGroups: [serving.kserve.io], resources: [inferenceservices, llminferenceservices, llminferenceserviceconfigs, servingruntimes, clusterservingruntimes], verbs: [list, watch]}
- {apiGroups: [batch.volcano.sh], resources: [jobs, cronjobs], verbs: [list, watch]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkconnects, sparkapplications, scheduledsparkapplications], verbs: [list, watch]}
- {apiGroups: [argoproj.io], resources: [rollouts, workflows, workflowtemplates, clusterworkflowtemplates, cronworkflows], verbs: [list, watch]}
- {apiGroups: [keda.sh], resources: [scaledjobs], verbs: [list, watch]}
- {apiGroups: [apps.kruise.io], resources: [clonesets, statefulsets, daemonsets, broadcastjobs, advancedcronjobs, uniteddeployments], verbs: [list, watch]}
- {apiGroups: [serving.knative.dev], resources: [services, configurations, revisions], verbs: [list, watch]}
- {apiGroups: [apps.openshift.io], resources: [deploymentconfigs], verbs: [list, watch]}
{{- with (.Values.controller).extraRules }}
{{ toYaml . }}
{{- end }}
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
