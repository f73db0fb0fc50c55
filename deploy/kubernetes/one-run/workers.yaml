# The workers become a Job. One that is dismissed exits with 0, and one that finds no scheduler for
# --wait exits with 75; any other end gets a replacement.
- {op: replace, path: /apiVersion, value: batch/v1}
- {op: replace, path: /kind, value: Job}
- {op: remove, path: /spec/selector}
- {op: move, from: /spec/replicas, path: /spec/parallelism}
- {op: add, path: /spec/template/spec/restartPolicy, value: Never}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --wait=10m}
- op: add
  path: /spec/podFailurePolicy
  value:
    rules:
      - action: FailJob
        onExitCodes: {containerName: worker, operator: In, values: [2, 75]}
