"""What a shell offers for a job, a node or a path. With no head to ask, it offers no job or node."""

from typing import TYPE_CHECKING

import click

from controlplane.client import Client
from controlplane.model.errors import MusterError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

MOST_JOBS = 200


def complete_job(_context: click.Context, _parameter: click.Parameter, typed: str) -> list["CompletionItem"]:
    """The newest that begin so, each with its state and name."""
    from click.shell_completion import CompletionItem  # no command needs it

    from controlplane.cli.output import printable

    try:
        jobs = [job for job in Client().queue(finished=True) if str(job.id).startswith(typed)]
    except MusterError:
        return []
    newest = sorted(jobs, key=lambda job: job.id)[-MOST_JOBS:]
    return [CompletionItem(str(job.id), help=printable(f"{job.state}: {job.name}")) for job in newest]


def complete_path(_context: click.Context, _parameter: click.Parameter, typed: str) -> list["CompletionItem"]:
    """Left to the shell, which offers no files unless it is told to."""
    from click.shell_completion import CompletionItem

    return [CompletionItem(typed, type="file")]


def complete_node(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    try:
        return [node.name for node in Client().nodes() if node.name.startswith(typed)]
    except MusterError:
        return []
