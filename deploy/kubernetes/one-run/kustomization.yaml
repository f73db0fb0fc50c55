# A cluster for one run. The Job copse-train ends with training's status, and the workers end with it.
resources:
  - ../parts/access
  - ../parts/workers
  - ../job
patches:
  - path: scheduler.yaml
  - path: workers.yaml
    target: {kind: Deployment, name: copse-workers}
    options: {allowKindChange: true}
