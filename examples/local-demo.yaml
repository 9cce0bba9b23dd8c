# For a control plane with no kubelet: a GPU node, and a Deployment with no tolerations.
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {gpu: "true"}
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110", nvidia.com/gpu: "4"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer}
spec:
  selector: {matchLabels: {app: trainer}}
  template:
    metadata: {labels: {app: trainer}}
    spec:
      containers:
      - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: "1"}}}
