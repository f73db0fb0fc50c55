apiVersion: batch/v1
kind: Job
metadata:
  name: copse-train
spec:
  backoffLimit: 3
  # Trying again mends neither bad data (1) nor a wrong flag (2).
  podFailurePolicy:
    rules:
      - action: Count
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob
        onExitCodes: {containerName: train, operator: In, values: [1, 2]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: client}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          image: copse
          # With the key, a second pod attaches to the job that the first submitted.
          command: [copse, train, --job-key=$(JOB_UID), --connect-timeout=10m, --wait=30m]
          args:
            - s3://my-bucket/train/
            - --label=label
            - --model=s3://my-bucket/model.ubj
            - --workers=2
          env:
            - {name: COPSE_SCHEDULER, value: "copse:7786"}
            - {name: COPSE_KEY_FILE, value: /etc/copse/key}
            - name: JOB_UID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}
          resources:
            requests: {cpu: 100m}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /etc/copse, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: copse, defaultMode: 0440}
