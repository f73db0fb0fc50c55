# A standing cluster. Submit to it with ../job, or with `copse` through a forwarded port.
resources:
  - ../parts/access
  - ../parts/workers
  - scheduler.yaml
