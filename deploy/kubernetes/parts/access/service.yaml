apiVersion: v1
kind: Service
metadata:
  name: copse
spec:
  selector: {app.kubernetes.io/name: copse, app.kubernetes.io/component: scheduler}
  ports:
    - {name: cluster, port: 7786}
    - {name: http, port: 7787}
