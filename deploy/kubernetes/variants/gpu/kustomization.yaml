# Workers with eight GPUs each. Train with -p device=cuda.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: workers.yaml
    target: {labelSelector: copse/size=full}
  - target: {labelSelector: copse/size=full}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--gpus=0,1,2,3,4,5,6,7"}
  # NCCL takes any free ports.
  - target: {kind: NetworkPolicy, name: copse-workers}
    patch: |
      - {op: remove, path: /spec/ingress/0/ports}
