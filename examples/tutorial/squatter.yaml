apiVersion: v1
kind: Pod
metadata: {name: squatter, namespace: shop}
spec:
  containers: [{name: main, image: example}]
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
