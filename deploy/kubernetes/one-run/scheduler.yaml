# The scheduler is a sidecar of the client, so Kubernetes stops it when training ends.
apiVersion: batch/v1
kind: Job
metadata:
  name: copse-train
spec:
  # After a disruption the workers wait, and a second pod resumes from --checkpoint. After any other
  # failure they have been dismissed.
  podFailurePolicy:
    rules:
      - action: Count
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob
        onExitCodes: {containerName: train, operator: NotIn, values: [0]}
  template:
    metadata:
      labels: {app.kubernetes.io/component: scheduler}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    spec:
      initContainers:
        - name: scheduler
          image: copse
          restartPolicy: Always
          command: [copse-scheduler]
          args:
            - --listen=0.0.0.0:7786
            - --key=/etc/copse/key
            - --http=0.0.0.0:7787
            - --http-token=/etc/copse/token
            - --state=/var/tmp/state
            - --dismiss-unless-interrupted
          startupProbe:
            httpGet: {path: /healthz, port: 7787}
            periodSeconds: 1
            failureThreshold: 60
          resources:
            requests: {cpu: 500m}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /etc/copse, readOnly: true}
            - {name: scratch, mountPath: /var/tmp}
      containers:
        - name: train
          env:
            - {name: COPSE_SCHEDULER, value: "127.0.0.1:7786"}
      volumes:
        - name: scratch
          emptyDir: {}
