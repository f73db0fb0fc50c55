# For ../../one-run, after ../gpu: Kueue admits all workers at once, when GKE's flex-start queue has
# their nodes. An administrator applies queues.yaml once.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Job, name: copse-workers}
    patch: |
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: copse-workers
        labels: {kueue.x-k8s.io/queue-name: copse}
        annotations: {provreq.kueue.x-k8s.io/maxRunDurationSeconds: "21600"}
      spec:
        suspend: true
  - target: {kind: Job, name: copse-workers}
    patch: |
      - op: add
        path: /spec/template/spec/tolerations/-
        value: {key: cloud.google.com/gke-queued, operator: Exists, effect: NoSchedule}
  # GKE keeps a request in its queue for up to 14 days.
  - target: {kind: Job, name: copse-train}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/command/-, value: --wait=336h}
