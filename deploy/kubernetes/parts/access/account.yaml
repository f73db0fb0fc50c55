# Only workers and the check touch storage, so only they need a cloud identity.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: copse-worker
  labels: {copse/step: check}
