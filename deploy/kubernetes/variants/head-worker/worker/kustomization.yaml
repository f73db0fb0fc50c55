resources:
  - ../../../parts/workers
patches:
  - target: {name: copse-workers}
    options: {allowNameChange: true}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: copse-head-worker
        labels: {copse/size: small}
      spec:
        replicas: 1
        selector:
          matchLabels: {copse/size: small}
        template:
          metadata:
            labels: {copse/size: small}
          spec:
            affinity:
              podAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  - topologyKey: kubernetes.io/hostname
                    labelSelector:
                      matchLabels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: scheduler}
            containers:
              - name: worker
                resources:
                  limits: {cpu: 6, memory: 24Gi}
