"""Showing a job's output as it comes, and saying how the job ended."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from controlplane.cli.output import notice
from controlplane.model.records import State
from controlplane.model.views import JobView, LogChunk

LONGEST_LINE = 2**20
MAX_NOTES = 10


def print_logs(chunks: Iterable[LogChunk], whole_lines: bool) -> None:
    """`whole_lines` keeps tasks that run together from writing into each other's lines."""
    sinks = {"stdout": sys.stdout.buffer, "stderr": sys.stderr.buffer}
    begun: defaultdict[tuple[str, str], bytes] = defaultdict(bytes)
    attempts: dict[str, str] = {}
    for chunk in chunks:
        if attempts.setdefault(chunk.task, chunk.attempt) != chunk.attempt:
            attempts[chunk.task] = chunk.attempt
            notice(f"{chunk.task} was restarted, and this is its new attempt's output")
        data = begun.pop((chunk.attempt, chunk.stream), b"") + chunk.data
        end = data.rfind(b"\n") + 1 if whole_lines and len(data) < LONGEST_LINE else len(data)
        if data[end:]:
            begun[chunk.attempt, chunk.stream] = data[end:]
        sinks[chunk.stream].write(data[:end])
        sinks[chunk.stream].flush()
    for (_, stream), rest in begun.items():
        sinks[stream].write(rest)


def report_results(view: JobView) -> None:
    """Only to a person, who would look for the files in the current folder."""
    if not sys.stderr.isatty():
        return
    folders = {task.results for task in view.tasks or () if task.results}
    with suppress(OSError):  # under sudo, the current folder may be out of reach
        if any(not Path(folder).samefile(".") for folder in filter(os.path.isdir, folders)):
            notice(f"results are in {', '.join(step.results for step in view.steps or () if step.results)}")


def report_own_logs(view: JobView) -> None:
    """An sbatch script's output never passes the head."""
    for step in view.steps or ():
        if step.own_logs is not None:
            where = " and ".join(step.own_logs) or "where its --output says"
            notice(f"the output of job {view.id} is not kept on the head; it goes to {where}")


def report_end(view: JobView) -> None:
    notes = [f"{task.name}: {note}" for task in view.tasks or () for note in task.notes]
    for note in notes[:MAX_NOTES]:
        notice(note)
    if len(notes) > MAX_NOTES or (view.tasks_with_notes and not notes and view.steps):
        notice(f"{view.tasks_with_notes} tasks have notes; see `muster show {view.id} --all`")
    if view.state is not State.SUCCEEDED:
        ended = "was " * (view.state is State.CANCELLED) + with_reason(view.state, view.reason)
        notice(f"job {view.id} {ended}")


def with_reason(state: str, reason: str) -> str:
    if reason.startswith(f"{state} by "):
        return reason
    return f"{state}: {reason}" if reason else state
