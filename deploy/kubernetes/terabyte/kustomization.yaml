# A terabyte in a bucket, on two nodes of eight GPUs: see docs/scaling.md. Copy this folder, and put in
# your own registry, bucket and columns.
resources:
  - ../one-run
  - ../check
components:
  - ../variants/gpu
  - ../variants/kueue
  - ../variants/workload-identity
images:
  - {name: copse, newName: my-registry.example/copse, newTag: 0.2.0}
  - {name: copse-cuda, newName: my-registry.example/copse-cuda, newTag: 0.2.0}
patches:
  - target: {kind: Job, name: "copse-(train|check)"}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value:
          - gs://my-bucket/train/
          - --label=label
          - --model=gs://my-bucket/model.ubj
          - --checkpoint=gs://my-bucket/checkpoints/
          - --workers=2
          - --param=device=cuda
