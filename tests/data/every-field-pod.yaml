# A pod with a value in every field of its metadata, its spec and its containers, for
# tests/snapshot. The API server would refuse some of the combinations.
apiVersion: v1
kind: Pod
metadata:
  annotations: {example.com/note: text}
  creationTimestamp: "2027-01-01T00:00:00Z"
  deletionGracePeriodSeconds: 10
  deletionTimestamp: "2027-01-02T00:00:00Z"
  finalizers: [example.com/finalizer]
  generateName: app-
  generation: 2
  labels: {app: app, tier: gold}
  managedFields: [{manager: kubectl, operation: Apply}]
  name: app
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: app, uid: owner, controller: true}]
  resourceVersion: "7"
  selfLink: /api/v1/namespaces/shop/pods/app
  uid: pod
spec:
  activeDeadlineSeconds: 600
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - &node-term
          matchExpressions: [{key: zone, operator: In, values: [a]}]
          matchFields: [{key: metadata.name, operator: In, values: [node-1]}]
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, preference: *node-term}]
    podAffinity: &pod-affinity
      requiredDuringSchedulingIgnoredDuringExecution:
      - &pod-term
        labelSelector: &selector
          matchLabels: {app: app}
          matchExpressions: [{key: tier, operator: NotIn, values: [bronze]}]
        matchLabelKeys: [app]
        mismatchLabelKeys: [tier]
        namespaceSelector: *selector
        namespaces: [shop]
        topologyKey: zone
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 6, podAffinityTerm: *pod-term}]
    podAntiAffinity: *pod-affinity
  automountServiceAccountToken: true
  containers:
  - &container
    args: [--verbose]
    command: [app]
    env: [{name: MODE, value: fast}]
    envFrom: [{configMapRef: {name: settings}}]
    image: app
    imagePullPolicy: Never
    lifecycle: {preStop: {sleep: {seconds: 1}}}
    livenessProbe: &probe {tcpSocket: {port: 80}}
    name: main
    ports:
    - {name: dns, containerPort: 53, hostPort: 5353, hostIP: 192.0.2.1, protocol: UDP}
    - {containerPort: 80}
    readinessProbe: *probe
    resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]
    resources:
      claims: [{name: shared}]
      limits: {cpu: "2", nvidia.com/gpu: "1"}
      requests: {cpu: "1"}
    restartPolicy: Always
    restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
    securityContext: {privileged: true}
    startupProbe: *probe
    stdin: true
    stdinOnce: true
    terminationMessagePath: /exit-message
    terminationMessagePolicy: FallbackToLogsOnError
    tty: true
    volumeDevices: [{name: data, devicePath: /dev/data}]
    volumeMounts: [{name: data, mountPath: /data}]
    workingDir: /data
  dnsConfig: {nameservers: [192.0.2.53]}
  dnsPolicy: None
  enableServiceLinks: true
  ephemeralContainers: [{<<: *container, name: debug, targetContainerName: main}]
  hostAliases: [{ip: 192.0.2.2, hostnames: [database]}]
  hostIPC: true
  hostNetwork: true
  hostPID: true
  hostUsers: true
  hostname: app
  hostnameOverride: app.example.com
  imagePullSecrets: [{name: registry}]
  initContainers:
  - {<<: *container, name: sidecar}
  - {<<: *container, name: setup, restartPolicy: Never, resources: {requests: {cpu: "8"}}}
  nodeName: node-1
  nodeSelector: {disk: ssd}
  os: {name: linux}
  overhead: {cpu: 250m}
  preemptionPolicy: Never
  priority: 1000
  priorityClassName: high
  readinessGates: [{conditionType: example.com/ready}]
  resourceClaims:
  - {name: shared, resourceClaimName: claim}
  - {name: private, resourceClaimTemplateName: template}
  # Not cpu, which would hide the containers' requests.
  resources:
    limits: {memory: 2Gi, hugepages-2Mi: 4Mi}
    requests: {memory: 1Gi}
  restartPolicy: OnFailure
  runtimeClassName: sandbox
  schedulerName: custom
  schedulingGates: [{name: example.com/gate}]
  securityContext: {runAsUser: 1000}
  serviceAccount: old-robot
  serviceAccountName: robot
  setHostnameAsFQDN: true
  shareProcessNamespace: true
  subdomain: apps
  terminationGracePeriodSeconds: 5
  tolerations: [{key: team, operator: Equal, value: shop, effect: NoExecute, tolerationSeconds: 60}]
  topologySpreadConstraints:
  - labelSelector: *selector
    matchLabelKeys: [tier]
    maxSkew: 2
    minDomains: 3
    nodeAffinityPolicy: Ignore
    nodeTaintsPolicy: Honor
    topologyKey: zone
    whenUnsatisfiable: DoNotSchedule
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
