"""The reader of the XML job files of the STAR experiment's scheduler, SUMS."""

from controlplane.jobspec.sums.job import reader

__all__ = ["reader"]
