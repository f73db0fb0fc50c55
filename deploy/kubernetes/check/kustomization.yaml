# Tries a training command before any worker is queued. Add it beside ../one-run or ../cluster, give
# it the arguments of copse-train, and apply it first: kubectl apply -k FOLDER -l copse/step=check
resources:
  - check.yaml
