# A small cluster whose GPU node has no taint yet, cut down to the fields that poolguard reads.
---
apiVersion: v1
kind: Node
metadata:
  name: cp-1
  labels: {kubernetes.io/hostname: cp-1, node-role.kubernetes.io/control-plane: ""}
spec:
  taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {kubernetes.io/hostname: worker-1}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1, gpu: "true"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110", nvidia.com/gpu: "2"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-7d4b9-k2x8p
  namespace: shop
  labels: {app: web, pod-template-hash: 7d4b9}
  ownerReferences: [{kind: ReplicaSet, name: web-7d4b9, controller: true}]
spec:
  nodeName: gpu-1
  containers: [{name: main, image: example}]
---
apiVersion: v1
kind: Pod
metadata:
  name: scratch
  namespace: shop
spec:
  nodeName: gpu-1
  containers: [{name: main, image: example}]
---
apiVersion: v1
kind: Pod
metadata:
  name: node-exporter-5fq2w
  namespace: monitoring
  ownerReferences: [{kind: DaemonSet, name: node-exporter, controller: true}]
spec:
  nodeName: cp-1
  containers: [{name: main, image: example}]
  serviceAccountName: node-exporter
  tolerations: [{operator: Exists}]
---
apiVersion: v1
kind: Pod
metadata:
  name: node-exporter-8zt6m
  namespace: monitoring
  ownerReferences: [{kind: DaemonSet, name: node-exporter, controller: true}]
spec:
  nodeName: worker-1
  containers: [{name: main, image: example}]
  serviceAccountName: node-exporter
  tolerations: [{operator: Exists}]
---
apiVersion: v1
kind: Pod
metadata:
  name: node-exporter-c9vhn
  namespace: monitoring
  ownerReferences: [{kind: DaemonSet, name: node-exporter, controller: true}]
spec:
  nodeName: gpu-1
  containers: [{name: main, image: example}]
  serviceAccountName: node-exporter
  tolerations: [{operator: Exists}]
