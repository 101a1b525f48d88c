"""Runs each smoke job on each canary, through the scheduler."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from controlplane.client import Client
from controlplane.jobspec import Context, read_job
from controlplane.model.jobs import Job
from controlplane.model.records import State
from controlplane.model.units import format_duration
from controlplane.model.views import JobView

# How long jobs that have passed before wait for a slot.
COURTESY = 3.0
LOG_LINES = 30


@dataclass
class Outcome:
    """A sentence for each job on each node."""

    passed: list[str] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def run_smoke(folder: Path, nodes: Sequence[str], timeout: float, *, excuse_waiting: bool) -> Outcome:
    client = Client()
    context = Context(folder=folder, env={"PATH": f"/usr/local/bin:{os.defpath}"}, site=client.site())
    jobs = {path.name: read_job(path.name, context).job for path in sorted(folder.glob("*.yml"))}
    engines = {node.name: node.engine for node in client.nodes()}
    outcome = Outcome()
    submitted = {}
    try:
        for node in nodes:
            for name, job in jobs.items():
                pinned = _pinned(job, node, engines.get(node) or job.dispatcher or "nanny")
                submitted[client.submit(pinned).id] = f"The smoke job {name} on {node}"
        started = time.monotonic()
        for number, title in submitted.items():
            view = client.wait(number, started + min(COURTESY, timeout) - time.monotonic())
            if excuse_waiting and _is_waiting(view):
                outcome.excused.append(f"{title} was left out: {client.why(number)}")
                continue
            view = client.wait(number, started + timeout - time.monotonic())
            if view.state is State.SUCCEEDED:
                outcome.passed.append(f"{title} passed.")
            else:
                outcome.failures.append(f"{title} {_trouble(client, view, timeout)}")
    finally:
        for number in submitted:
            if not client.show(number, tasks=0).state.final:
                client.cancel(number)
    return outcome


def _pinned(job: Job, node: str, dispatcher: str) -> Job:
    steps = (replace(step, require=(*step.require, f"name={node}"), retries=0) for step in job.steps)
    return replace(job, steps=tuple(steps), dispatcher=dispatcher)


def _is_waiting(view: JobView) -> bool:
    return not (view.state.final or view.counts.get(State.RUNNING) or view.counts.get(State.FAILED))


def _trouble(client: Client, view: JobView, timeout: float) -> str:
    if view.state.final:
        verdict = f"(job {view.id}) {view.state}"
    else:
        verb = "run" if _is_waiting(view) else "end"
        verdict = f"did not {verb} within {format_duration(timeout)} (muster_smoke_timeout)"
    log = client.log(view.id).splitlines()[-LOG_LINES:]
    return "\n".join([f"{verdict}: {client.why(view.id)}", *(f"  | {line}" for line in log)])
