#!/bin/bash
#SBATCH --nodes=1 --ntasks=1 --cpus-per-task=2
#SBATCH --mem=64 --time=0-00:05
#SBATCH --output=resources.out
echo "tasks=$SLURM_NTASKS cpus=$SLURM_CPUS_PER_TASK memory=$SLURM_MEM_PER_NODE nodes=$SLURM_NNODES"
