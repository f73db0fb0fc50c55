apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: copse-scheduler
spec:
  serviceName: copse
  selector:
    matchLabels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: scheduler}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: copse
          command: [copse-scheduler]
          args:
            - --listen=0.0.0.0:7786
            - --key=/etc/copse/key
            - --http=0.0.0.0:7787
            - --http-token=/etc/copse/token
            - --state=/state/copse
            - --restart-wait=10m
          ports:
            - {name: cluster, containerPort: 7786}
            - {name: http, containerPort: 7787}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /etc/copse, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: scratch, mountPath: /var/tmp}
      volumes:
        - name: secret
          secret: {secretName: copse, defaultMode: 0440}
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
