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
          image: copse-cuda
          resources:
            limits: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi, ephemeral-storage: 1Ti}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        # NCCL's ranks on one machine meet here, and a container's own 64 MiB are too few.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
