# One training job, submitted to the cluster of ../cluster.
resources:
  - train.yaml
