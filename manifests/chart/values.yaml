# The placement policy, as text: --set-file policy=policy.yaml. With neither this nor policies, it is built-in.yaml.
policy: null
# A policy of several files, each under a name without its extension: --set-file policies.teams=teams.yaml.
policies: {}

# Where poolguard runs, which is exempt from the policy. The default is the release's namespace if
# "poolguard" is in its name, and otherwise poolguard. The chart makes it unless it is the release's.
namespace: ""

# No image is published. Build one from the Dockerfile and push it.
image:
  repository: poolguard
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For every object and pod. Where the chart sets the same key, it wins. The labels that select the pods,
# app.kubernetes.io/name and pod-template-hash, are refused here and in podLabels.
commonLabels: {}
commonAnnotations: {}

replicas: 2
# The webhook's port, on the pod and on the Service. The API server must be able to reach it.
port: 8443
# Listen on IPv6 as well, for a cluster whose pods have IPv6 addresses.
ipv6: false
# How long the API server waits for an answer. A look-up may take 2 seconds.
timeoutSeconds: 5
# How long a stopping replica goes on answering, while it leaves the Service.
drainSeconds: 10
# Users whose bindings fail open, and are judged only where they lead onto a protected node.
trustedSchedulers: [system:kube-scheduler]

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {cpu: "2", memory: 512Mi}
# The chart makes a class of its own if empty.
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
# More of the containers' env, such as RUST_LOG or NO_PROXY.
extraEnv: []
serviceAccount:
  annotations: {}

# Adds the pools' missing taints to their nodes. It shares the values from priorityClassName to here with the webhook.
controller:
  enabled: true
  # Replaces the shared affinity unless empty.
  affinity: {}
  # More rules for its ClusterRole. The audit needs list and watch on each kind in the policy's workloads.
  extraRules: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {cpu: "1", memory: 256Mi}

# A PEM bundle. If set, the API server must present a client certificate from it.
clientCA: ""

# Have cert-manager issue the certificate, where poolguard would otherwise make its own.
certManager:
  enabled: false

# A ServiceMonitor, a PodMonitor for the controller, and alerts, for the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}

# A ConfigMap with a Grafana dashboard, and the labels by which Grafana's sidecar finds it.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# Limits who can connect. Each list holds NetworkPolicy peers, and an empty one allows everyone.
networkPolicy:
  enabled: false
  webhookFrom: []
  metricsFrom: []
