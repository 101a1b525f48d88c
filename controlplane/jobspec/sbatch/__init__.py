"""The reader of scripts written for Slurm's `sbatch`."""

from controlplane.jobspec.sbatch.job import reader

__all__ = ["reader"]
