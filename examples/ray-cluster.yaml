apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: tune, namespace: ml}
spec:
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: example.com/tune:1}]
  workerGroupSpecs:
  - groupName: loaders
    replicas: 4
    template:
      spec:
        # These ask for no GPU, so they have no business on the GPU nodes.
        tolerations: [{key: nvidia.com/gpu, operator: Exists}]
        containers: [{name: worker, image: example.com/tune:1}]
