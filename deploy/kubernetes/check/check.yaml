apiVersion: batch/v1
kind: Job
metadata:
  name: copse-check
  labels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: check, copse/step: check}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: check}
    spec:
      restartPolicy: Never
      serviceAccountName: copse-worker
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: check
          image: copse
          # The sizes are those of a worker.
          command: [copse, check, --worker-threads=8, --worker-memory=32G, --worker-scratch=90G]
          args:
            - s3://my-bucket/train/
            - --label=label
            - --model=s3://my-bucket/model.ubj
            - --workers=2
          envFrom:
            - secretRef: {name: copse-storage, optional: true}
          resources:
            limits: {cpu: 2, memory: 4Gi, ephemeral-storage: 20Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /var/tmp}
      volumes:
        - name: scratch
          emptyDir: {}
