# For ../../cluster, before other variants: a smaller worker uses what the scheduler leaves of its node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - worker
