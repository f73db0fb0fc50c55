apiVersion: apps/v1
kind: Deployment
metadata:
  name: copse-workers
  labels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: worker, copse/size: full}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: worker, copse/size: full}
  template:
    metadata:
      labels: {app.kubernetes.io/name: copse, app.kubernetes.io/component: worker, copse/size: full}
    spec:
      serviceAccountName: copse-worker
      automountServiceAccountToken: false
      # Longer than --grace, so that training can hand over.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: copse
          command: [copse-worker]
          args:
            - --name=$(POD_NAME)
            - --scratch=/scratch
            # Below the limit of ephemeral storage, past which the pod would be evicted.
            - --scratch-limit=90G
            - --ports=7800-7899
            - --grace=110s
          env:
            - {name: COPSE_SCHEDULER, value: "copse:7786"}
            - {name: COPSE_KEY_FILE, value: /etc/copse/key}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          # Keys for the object store, if the workers have no identity of their own.
          envFrom:
            - secretRef: {name: copse-storage, optional: true}
          # The worker takes its threads and its memory plan from these limits.
          resources:
            limits: {cpu: 8, memory: 32Gi, ephemeral-storage: 100Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /etc/copse, readOnly: true}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: secret
          secret: {secretName: copse, defaultMode: 0440}
        - name: scratch
          emptyDir: {}
