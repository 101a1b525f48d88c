#!/bin/bash
#SBATCH -a 8,10
#SBATCH -o task_%3a.out
echo "$SLURM_ARRAY_TASK_ID"
echo "under ${BASH##*/}" >&2
