# For Kueue 0.15 or later. docs/scaling.md has the command that makes the node pool.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: copse-flex-start
spec:
  nodeLabels: {cloud.google.com/gke-nodepool: my-gpu-pool}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: copse-flex-start
spec:
  provisioningClassName: queued-provisioning.gke.io
  managedResources: [nvidia.com/gpu]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: copse-flex-start
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: copse-flex-start}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: copse
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks: [{name: copse-flex-start}]
  resourceGroups:
    - coveredResources: [nvidia.com/gpu, cpu, memory, ephemeral-storage]
      flavors:
        - name: copse-flex-start
          # Only the GPUs are rationed.
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 16}
            - {name: cpu, nominalQuota: 10000}
            - {name: memory, nominalQuota: 100Ti}
            - {name: ephemeral-storage, nominalQuota: 100Ti}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: copse
spec:
  clusterQueue: copse
