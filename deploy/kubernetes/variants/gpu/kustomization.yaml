# Workers with eight GPUs each. Train with -p device=cuda. The sizes leave room for the system on GKE's
# a2-ultragpu-8g (96 CPUs, 1,360 GB, 3,000 GiB of local SSDs), and fit its larger machines too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: workers.yaml
    target: {labelSelector: copse/size=full}
  - target: {labelSelector: copse/size=full}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--gpus=0,1,2,3,4,5,6,7"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --scratch-limit=1400G}
  - target: {kind: Job, name: copse-check}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/command
        value: [copse, check, --worker-threads=88, --worker-memory=1100G, --worker-scratch=1400G,
                --worker-gpus=8, --gpu-memory=79G]
  # The two images have different releases of XGBoost, which cannot train together.
  - target: {labelSelector: "app.kubernetes.io/component in (worker, check)"}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/image, value: copse-cuda}
