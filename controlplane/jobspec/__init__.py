"""Turns a command line or a job file into a Job, and checks all that can be checked where it is submitted."""

from controlplane.jobspec.reading import Context, Reader, Reading, Source
from controlplane.jobspec.submission import command_job, read_job

__all__ = ["Context", "Reader", "Reading", "Source", "command_job", "read_job"]
