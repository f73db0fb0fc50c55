apiVersion: apps/v1
kind: Deployment
metadata:
  name: copse-workers
spec:
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          resources:
            limits: {nvidia.com/gpu: 8, cpu: 88, memory: 1100Gi, ephemeral-storage: 1500Gi}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        # NCCL's ranks on one machine meet here, and a container's own 64 MiB are too few.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
