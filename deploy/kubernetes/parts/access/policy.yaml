# XGBoost's links are neither authenticated nor encrypted, so only workers may dial workers.
# It names no ports: NCCL takes any, and some network plug-ins admit only the first of a range.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: copse-workers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: worker}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: worker}
