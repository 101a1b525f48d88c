"""Runs smoke jobs on chosen nodes, through the scheduler."""

import os
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from controlplane.client import Client
from controlplane.jobspec import Context, read_job
from controlplane.model.jobs import Job
from controlplane.model.records import State
from controlplane.model.units import format_duration
from controlplane.model.views import JobView
from controlplane.provision.smoke_files import Packed, unpack_jobs

# How long jobs that have passed before wait for a slot.
COURTESY = 3.0
LOG_LINES = 30

AsUser = Callable[[], AbstractContextManager[None]]


@dataclass
class SmokeJobs:
    """Job files that have arrived on the head. They are read and submitted as one user."""

    client: Client
    timeout: float
    as_user: AsUser = nullcontext
    _submitted: list[int] = field(default_factory=list)

    @contextmanager
    def unpacked(self, files: Mapping[str, Packed]) -> Iterator[dict[str, Job]]:
        """The jobs by file name. Those that are unfinished at the end are cancelled."""
        with ExitStack() as stack:
            with self.as_user():
                work = tempfile.TemporaryDirectory(prefix="muster-smoke-", dir="/var/tmp")
                stack.callback(self._clear_away, work)
                unpack_jobs(files, folder := Path(work.name))
                env = {"PATH": f"/usr/local/bin:{os.defpath}"}
                context = Context(folder=folder, env=env, site=self.client.site())
                jobs = {path.name: read_job(path.name, context).job for path in sorted(folder.glob("*.yml"))}
            yield jobs

    def _clear_away(self, work: tempfile.TemporaryDirectory[str]) -> None:
        with self.as_user(), work:
            while self._submitted:
                if not self.client.show(number := self._submitted.pop(), tasks=0).state.final:
                    self.client.cancel(number)

    def submit(
        self,
        job: Job,
        nodes: Sequence[str],
        dispatcher: str = "nanny",
        env: Mapping[str, str] = {},
        passes: Collection[str] = (),
    ) -> int:
        """It runs once, and only on these nodes. It passes the drains of the owners in `passes`."""
        steps = (
            replace(
                step,
                require=(*step.require, f"name={'|'.join(nodes)}"),
                nodes=min(step.nodes, len(nodes)),
                env={**step.env, **env},
                retries=0,
            )
            for step in job.steps
        )
        with self.as_user():
            number = self.client.submit(replace(job, steps=tuple(steps), dispatcher=dispatcher)).id
        self._submitted.append(number)
        if passes:
            self.client.wave_through(number, passes)
        return number

    def trouble(self, number: int, started: float) -> str | None:
        """Waits for the job, and says what went wrong, with the end of its output."""
        view = self.client.wait(number, started + self.timeout - time.monotonic())
        if view.state is State.SUCCEEDED:
            return None
        if view.state.final:
            verdict = str(view.state)
        else:
            verb = "run" if _is_waiting(view) else "end"
            verdict = f"did not {verb} within {format_duration(self.timeout)} (muster_smoke_timeout)"
        log = self.client.log(view.id).splitlines()[-LOG_LINES:]
        return "\n".join([f"{verdict}: {self.client.why(view.id)}", *(f"  | {line}" for line in log)])


@dataclass
class Outcome:
    """A sentence for each job on each node."""

    passed: list[str] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    proven: set[str] = field(default_factory=set)  # the nodes where a job has passed


def run_smoke(
    smoke: SmokeJobs, files: Mapping[str, Packed], nodes: Sequence[str], *, excuse_after: float | None
) -> Outcome:
    """Each job on each node, as any user's would run there. One that waits for so long is left out."""
    client, outcome = smoke.client, Outcome()
    engines = {node.name: node.engine for node in client.nodes()}
    with smoke.unpacked(files) as jobs:
        submitted = {
            smoke.submit(job, [node], engines.get(node) or job.dispatcher or "nanny"): (name, node)
            for node in nodes
            for name, job in jobs.items()
        }
        started = time.monotonic()
        for number, (name, node) in submitted.items():
            title = f"The smoke job {name} on {node}"
            view = client.wait(number, started + min(excuse_after or 0, smoke.timeout) - time.monotonic())
            if excuse_after and _is_waiting(view):
                outcome.excused.append(f"{title} was left out: {client.why(number)}")
            elif trouble := smoke.trouble(number, started):
                outcome.failures.append(f"{title} {trouble}")
            else:
                outcome.passed.append(f"{title} passed.")
                outcome.proven.add(node)
    return outcome


def _is_waiting(view: JobView) -> bool:
    return not (view.state.final or view.counts.get(State.RUNNING) or view.counts.get(State.FAILED))
