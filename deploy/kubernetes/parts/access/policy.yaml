# XGBoost's links are neither authenticated nor encrypted, so only workers may dial workers.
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
      ports:
        - {protocol: TCP, port: 7800, endPort: 7899}
