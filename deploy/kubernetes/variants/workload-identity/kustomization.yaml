# On GKE, workers get their tokens for gs:// from the metadata server, as this service account.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: copse-worker
        annotations: {iam.gke.io/gcp-service-account: copse@my-project.iam.gserviceaccount.com}
  - target: {labelSelector: "app.kubernetes.io/component in (worker, check)"}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: copse-workers
      spec:
        template:
          spec:
            nodeSelector: {iam.gke.io/gke-metadata-server-enabled: "true"}
