# Mounts a bucket at /data on every worker; it needs ../workload-identity. Tasks of your own may want
# that. Training makes fewer requests when it is given the gs:// URL.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {labelSelector: app.kubernetes.io/component=worker}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: copse-workers
      spec:
        template:
          metadata:
            annotations: {gke-gcsfuse/volumes: "true"}
          spec:
            containers:
              - name: worker
                volumeMounts:
                  - {name: data, mountPath: /data}
            volumes:
              - name: data
                csi:
                  driver: gcsfuse.csi.storage.gke.io
                  volumeAttributes:
                    bucketName: my-bucket
                    mountOptions: implicit-dirs,uid=10001,gid=10001
