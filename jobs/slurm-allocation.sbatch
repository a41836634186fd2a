#!/bin/bash
# Scheduler and workers inside one allocation, a worker for each task. With `specclust` on the PATH:
#   sbatch [--nodes 8 --ntasks 8] jobs/slurm-allocation.sbatch jobs/digits.toml [INPUT] [flags]
# After a time limit, submit the same line again: the job resumes.
#SBATCH --job-name=specclust
#SBATCH --ntasks=2
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=2G
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail

exec specclust run --config "${1:?name a job file}" --cluster allocation "${@:2}"
