"""The dispatcher that has Slurm place and run tasks."""

from controlplane.dispatch.slurm.dispatcher import SlurmDispatcher

__all__ = ["SlurmDispatcher"]
