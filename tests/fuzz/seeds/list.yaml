apiVersion: v1
kind: List
items:
- &node {apiVersion: v1, kind: Node, metadata: {name: a, labels: {z: a}}, status: {allocatable: {cpu: 2, pods: 0x9}}}
- {<<: *node, metadata: {name: b, labels: {z: b}}, spec: {taints: [{key: t, effect: NoExecute}]}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: a}
  spec:
    replicas: 3
    template:
      metadata: {labels: &own {a: b}}
      spec:
        containers: [{resources: {limits: {cpu: 1}}, ports: [{hostPort: 1}]}]
        topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: *own}}
        affinity:
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, podAffinityTerm: {topologyKey: z, labelSelector: {}}}
