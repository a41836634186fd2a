#!/bin/bash
# One process on one node. With `specclust` on the PATH:
#   sbatch jobs/slurm-one-node.sbatch jobs/digits.toml [INPUT] [flags]
# After a time limit, submit the same line again: the job resumes.
#SBATCH --job-name=specclust
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail

exec specclust run --config "${1:?name a job file}" --cluster local "${@:2}"
