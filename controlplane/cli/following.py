"""Showing a job's output as it comes, and saying how the job ended."""

import sys
from collections import defaultdict
from collections.abc import Iterable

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


def report_end(view: JobView) -> None:
    notes = [f"{task.name}: {note}" for task in view.tasks or () for note in task.notes]
    for note in notes[:MAX_NOTES]:
        notice(note)
    if len(notes) > MAX_NOTES or (view.tasks_with_notes and not notes and view.steps):
        notice(f"{view.tasks_with_notes} tasks have notes; see `muster show {view.id} --all`")
    if view.state is not State.SUCCEEDED:
        ended = "was cancelled" if view.state is State.CANCELLED else "failed"
        notice(f"job {view.id} {ended}" + (f": {view.reason}" if view.reason else ""))
