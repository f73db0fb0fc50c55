#!/bin/bash
# Starts a cluster inside the allocation, with a worker on each node, trains, and cleans up:
#
#     sbatch --nodes 4 train.sbatch /data/sales --label churned --model churn.ubj
#
# The arguments are those of `copse train`; with --gpus-per-node, add -p device=cuda. Copse must be on
# the PATH, and the folder that you submit from on a disk that the nodes share.
#SBATCH --job-name=copse
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
set -euo pipefail

folder=$(mktemp -d "$PWD/.copse-$SLURM_JOB_ID-XXXX")
export COPSE_KEY_FILE=$folder/key
copse-scheduler --listen 0.0.0.0:0 --address-file "$folder/address" --dismiss-workers &
scheduler=$!
trap 'kill $scheduler 2> /dev/null || true; rm -rf "$folder"; wait' EXIT
until [[ -e $folder/address ]]; do
    kill -0 $scheduler
    sleep 0.1
done
address=$(< "$folder/address")
export COPSE_SCHEDULER=$SLURMD_NODENAME:${address##*:}

# Each node expands the variables for itself. Training outlives a worker, so srun must too.
# shellcheck disable=SC2016
srun --no-kill --kill-on-bad-exit=0 --wait=0 --cpu-bind=none bash -c 'exec copse-worker \
    --name "$SLURMD_NODENAME" --threads "$SLURM_CPUS_ON_NODE" --wait 1m \
    ${CUDA_VISIBLE_DEVICES:+--gpus "$CUDA_VISIBLE_DEVICES"}' &

copse train --workers "$SLURM_JOB_NUM_NODES" --wait 5m "$@"
