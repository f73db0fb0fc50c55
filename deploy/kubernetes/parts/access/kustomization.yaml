resources:
  - account.yaml
  - policy.yaml
  - service.yaml
