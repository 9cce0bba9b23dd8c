# Generated from the chart with: manifests/render >manifests/install.yaml
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: poolguard
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
# The highest that is not reserved for the system.
value: 1000000000
description: For the poolguard admission webhook.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: poolguard
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: poolguard
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolguard-controller
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolguard
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
---
apiVersion: v1
kind: Secret
metadata:
  # The server fills it in.
  name: poolguard-tls
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
type: Opaque
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: poolguard
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
  annotations:
    poolguard.dev/image: poolguard:0.2.0
data:
  policy.yaml: |
    # Guards the control plane, and gives GPU pods their vendor's usual toleration. Reserves no pool.
    apiVersion: poolguard.dev/v1alpha1
    kind: PlacementPolicy
    pools:
    - name: nvidia-gpu
      taints: ["nvidia.com/gpu:NoSchedule"]
      route:
      - resources: [nvidia.com/gpu, nvidia.com/gpu.shared, nvidia.com/mig-*]
      - deviceClasses: [gpu.nvidia.com, mig.nvidia.com]
      allow:
      - namespaces: ["*"]
    - name: amd-gpu
      taints: ["amd.com/gpu:NoSchedule"]
      route:
      - resources: [amd.com/gpu]
      - deviceClasses: [gpu.amd.com]
      allow:
      - namespaces: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolguard-controller
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolguard
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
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
kind: ClusterRoleBinding
metadata:
  name: poolguard-controller
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolguard-controller}
subjects:
- {kind: ServiceAccount, name: poolguard-controller, namespace: "poolguard"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolguard
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolguard}
subjects:
- {kind: ServiceAccount, name: poolguard, namespace: "poolguard"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolguard-controller
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [poolguard]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolguard
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [poolguard]
  verbs: [get, list, watch]
# create and patch put the Secret back if it is deleted.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [poolguard-tls]
  verbs: [get, list, watch, update, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolguard-controller
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolguard-controller}
subjects:
- {kind: ServiceAccount, name: poolguard-controller, namespace: "poolguard"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolguard
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolguard}
subjects:
- {kind: ServiceAccount, name: poolguard, namespace: "poolguard"}
---
apiVersion: v1
kind: Service
metadata:
  name: poolguard
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    app.kubernetes.io/name: poolguard
  ports:
  - {name: webhook, port: 8443, targetPort: webhook}
  - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolguard-controller
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 1
  # Two at once could each taint one of the last two untainted nodes.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: poolguard-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: poolguard-controller
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: poolguard-controller
      priorityClassName: "poolguard"
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: "poolguard:0.2.0"
        imagePullPolicy: IfNotPresent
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
        args:
        - controller
        - --admin-listen=0.0.0.0:8080
        - --namespace=poolguard
        - --policy-configmap=poolguard
        ports:
        - {name: admin, containerPort: 8080}
        resources:
          limits:
            cpu: "1"
            memory: 256Mi
          requests:
            cpu: 10m
            memory: 32Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolguard
  namespace: "poolguard"
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: poolguard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: poolguard
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: poolguard
      priorityClassName: "poolguard"
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # The drain, and then the requests in flight.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
        maxSkew: 1
        nodeTaintsPolicy: Honor
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: poolguard
      - topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
        maxSkew: 1
        nodeTaintsPolicy: Honor
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: poolguard
      containers:
      - name: poolguard
        image: "poolguard:0.2.0"
        imagePullPolicy: IfNotPresent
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
        args:
        - serve
        - --listen=0.0.0.0:8443
        - --admin-listen=0.0.0.0:8080
        - --namespace=poolguard
        - --service=poolguard
        - --policy-configmap=poolguard
        - --webhook-configuration=poolguard
        - --last-webhook-configuration=zzzz-poolguard
        - --drain-seconds=10
        - --tls-secret=poolguard-tls
        - "--trusted-scheduler=system:kube-scheduler"
        ports:
        - {name: webhook, containerPort: 8443}
        - {name: admin, containerPort: 8080}
        resources:
          limits:
            cpu: "2"
            memory: 512Mi
          requests:
            cpu: 50m
            memory: 64Mi
---
# With no rules these match nothing. The server adds rules, matchConditions and caBundle once it answers.
# It routes from the first, whose name sorts after other webhooks', and makes the second its owner.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zzzz-poolguard
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
- name: route.poolguard.dev
  clientConfig:
    service:
      name: poolguard
      namespace: "poolguard"
      path: /mutate
      port: 8443
  failurePolicy: Fail
  timeoutSeconds: 5
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, "poolguard"]
  reinvocationPolicy: IfNeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: poolguard
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
- name: route.poolguard.dev
  clientConfig:
    service:
      name: poolguard
      namespace: "poolguard"
      path: /mutate
      port: 8443
  failurePolicy: Fail
  timeoutSeconds: 5
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, "poolguard"]
  reinvocationPolicy: IfNeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: poolguard
  labels:
    app.kubernetes.io/name: poolguard
    app.kubernetes.io/version: 0.2.0
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
- name: pods.poolguard.dev
  clientConfig:
    service:
      name: poolguard
      namespace: "poolguard"
      path: /validate
      port: 8443
  failurePolicy: Fail
  timeoutSeconds: 5
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, "poolguard"]
- name: bindings.poolguard.dev
  clientConfig:
    service:
      name: poolguard
      namespace: "poolguard"
      path: /validate
      port: 8443
  failurePolicy: Fail
  timeoutSeconds: 5
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, "poolguard"]
- name: scheduler-bindings.poolguard.dev
  clientConfig:
    service:
      name: poolguard
      namespace: "poolguard"
      path: /validate-scheduler-binding
      port: 8443
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, "poolguard"]
- name: workloads.poolguard.dev
  clientConfig:
    service:
      name: poolguard
      namespace: "poolguard"
      path: /validate
      port: 8443
  failurePolicy: Ignore
  timeoutSeconds: 5
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, "poolguard"]
- name: policy.poolguard.dev
  clientConfig:
    service:
      name: poolguard
      namespace: "poolguard"
      path: /validate-policy
      port: 8443
  failurePolicy: Ignore
  timeoutSeconds: 5
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: In
      values: ["poolguard"]
