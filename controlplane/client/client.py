"""All that can be asked of the head."""

import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from controlplane.client.transport import default_socket, request
from controlplane.model.catalog import Entry
from controlplane.model.errors import BadInput, MusterError, Unreachable
from controlplane.model.jobs import Job
from controlplane.model.nodes import Ban
from controlplane.model.records import State
from controlplane.model.report import Report
from controlplane.model.site import Site
from controlplane.model.views import Accepted, JobView, LogChunk, NodeAction, NodeView

if TYPE_CHECKING:
    from controlplane.jobspec import Context

Value = TypeVar("Value")
RECONNECT_EVERY = 0.25


class Result(NamedTuple):
    """How one task ended."""

    task: str
    state: State
    exit_code: int | None  # of its last attempt
    folder: Path | None  # where its files were delivered; None if there is no such folder
    reason: str  # why it did not succeed
    notes: tuple[str, ...]  # such as a file that got another name, because its own was taken


class Client:
    """Every method raises a MusterError with a sentence that can be shown as it is."""

    def __init__(self, socket: Path | str | None = None, folder: Path | str | None = None) -> None:
        """Jobs are submitted from `folder`, by default the current one."""
        self.socket = Path(socket) if socket else default_socket()
        self._folder = Path(folder).absolute() if folder else None

    def ask(self, kind: type[Value], method: str, path: str, body: object = None, **query: object) -> Value:
        try:
            encoded = b"" if body is None else msgspec.json.encode(body)
            return msgspec.json.decode(
                b"".join(request(self.socket, method, path, query, encoded)), type=kind
            )
        except UnicodeEncodeError as error:
            raise BadInput(f"{os.fsencode(error.object)[:200]!r} is not UTF-8 text") from None

    # Jobs

    def site(self) -> Site:
        return self.ask(Site, "GET", "/site")

    def context(self, **circumstances: Any) -> "Context":
        """What a command or a job file is read against."""
        from controlplane.jobspec import Context  # most commands do without it

        try:
            site = self._site
        except Unreachable:
            # With the head down, a mistake in the job is still worth hearing of. Submitting it fails next.
            site = Site()
        if self._folder:
            circumstances.setdefault("folder", self._folder)
        return Context(site=site, entry=self.catalog_entry, find=self.catalog_find, **circumstances)

    @cached_property
    def _site(self) -> Site:
        return self.site()

    def submit(
        self, job: Sequence[str] | Path | Job, *, key: str | None = None, **options: object
    ) -> Accepted:
        """Takes a command's arguments, a line for `sh`, or a job file's Path, with a job file's keys.

        Returns once the job, with a snapshot of its inputs, is stored.
        """
        from controlplane import jobspec

        if isinstance(job, Job):
            if options:
                raise TypeError("a Job is complete, and takes no options")
            reading = jobspec.Reading(job, [])
        elif isinstance(job, Path):
            reading = jobspec.read_job(job, self.context(), options)
        else:
            command = ["sh", "-c", job] if isinstance(job, str) else list(job)
            reading = jobspec.command_job(command, options, self.context())
        if reading.dry_run:
            raise BadInput(f"{job} asks only for a dry run; `muster submit` shows its tasks")
        accepted = self._send(msgspec.structs.replace(reading.job, key=key or reading.job.key))
        return Accepted(accepted.id, reading.notices + accepted.notices)

    def _send(self, job: Job) -> Accepted:
        from controlplane.client.anchors import anchors

        job = msgspec.structs.replace(job, anchors=anchors(job))
        if not any(step.all_inputs() for step in job.steps):
            return self.ask(Accepted, "POST", "/jobs", job)
        from controlplane.client.snapshot import fix_inputs  # slow to import

        uploads = f"/uploads/{os.urandom(16).hex()}"

        def upload(bundle: Iterable[bytes]) -> str:
            answer = request(self.socket, "POST", f"{uploads}/bundles", {}, bundle)
            return msgspec.json.decode(b"".join(answer), type=str)

        return self.ask(Accepted, "POST", f"{uploads}/job", fix_inputs(job, self.site(), upload))

    def show(self, job: int, tasks: int | None = None) -> JobView:
        """With at most this many of its tasks."""
        return self.ask(JobView, "GET", f"/jobs/{job}", tasks=tasks)

    def queue(self, finished: bool = False) -> list[JobView]:
        return self.ask(list[JobView], "GET", "/jobs", all=finished)

    def wait(self, job: int, timeout: float | None = None, tasks: int | None = None) -> JobView:
        """The job once it is over, or as it is at the timeout. This outlasts a restart of the head."""
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        view = self.show(job, tasks=0)
        while not view.state.final and (left := end - time.monotonic()) > 0:
            try:
                view = self.ask(JobView, "GET", f"/jobs/{job}", tasks=0, wait=f"{min(left, 30):.3f}")
            except Unreachable:
                time.sleep(RECONNECT_EVERY)
        return view if tasks == 0 else self.show(job, tasks)

    def results(self, job: int) -> list[Result]:
        """Waits for the job, and tells how each of its tasks ended, in their order."""
        view = self.wait(job)
        tasks = view.tasks or []
        if len(tasks) < sum(view.counts.values()):
            raise MusterError(f"job {job} has over {len(tasks):,} tasks, too many to list; use `wait`")
        return [
            Result(
                task.name,
                task.state,
                task.attempts[-1].exit_code if task.attempts else None,
                Path(task.results) if task.results and Path(task.results).is_dir() else None,
                task.reason,
                task.notes,
            )
            for task in tasks
        ]

    def logs(
        self, job: int, task: str | None = None, follow: bool = False, all_attempts: bool = False
    ) -> Iterator[LogChunk]:
        """Following ends with the job, and outlasts a restart of the head."""
        given: dict[tuple[str, str], int] = {}
        if follow:
            self.show(job, tasks=0)  # a head that is down from the start is not waited for
        while True:
            try:
                query = {"task": task, "follow": follow, "all": all_attempts}
                for chunk in _chunks(request(self.socket, "GET", f"/jobs/{job}/logs", query)):
                    known = given.get((chunk.attempt, chunk.stream), 0)
                    if chunk.offset + len(chunk.data) > known:
                        given[chunk.attempt, chunk.stream] = chunk.offset + len(chunk.data)
                        chunk.data, chunk.offset = chunk.data[max(0, known - chunk.offset) :], known
                        yield chunk
                return
            except Unreachable:
                if not follow:
                    raise
                time.sleep(RECONNECT_EVERY)

    def log(self, job: int, task: str | None = None) -> str:
        """Both streams, as text."""
        return b"".join(chunk.data for chunk in self.logs(job, task)).decode(errors="replace")

    def why(self, job: int) -> str:
        return self.ask(str, "GET", f"/jobs/{job}/why")

    def cancel(self, job: int) -> None:
        self._tell("POST", f"/jobs/{job}/cancel")

    def retry(self, job: int) -> None:
        self._tell("POST", f"/jobs/{job}/retry")

    def extend(self, job: int, seconds: float) -> None:
        self._tell("POST", f"/jobs/{job}/extend", seconds)

    def wave_through(self, job: int, owners: Iterable[str]) -> None:
        """Lets a job run on nodes that are drained for a re-image, past these owners' drains (admins)."""
        self._tell("POST", f"/jobs/{job}/wave-through", sorted(owners))

    def report(self, last: float | None = None) -> Report:
        """Of the last so many seconds, or of all stored jobs."""
        return self.ask(Report, "GET", "/report", last=last)

    # Nodes

    def nodes(self, match: Sequence[str] = (), info: bool = False) -> list[NodeView]:
        """With criteria, only those that could take work now."""
        return self.ask(list[NodeView], "GET", "/nodes", match=_listed(match), info=info)

    def report_bad(self, node: str, reason: str) -> bool:
        """Whether it answered the head's probe."""
        return all(
            self.ask(dict[str, bool], "POST", "/nodes/report-bad", NodeAction([node], reason)).values()
        )

    def expect(self, nodes: Sequence[str]) -> None:
        """Lists nodes that have never been heard, so that they can be drained beforehand (admins)."""
        self._act("/nodes/expect", NodeAction(_listed(nodes)))

    def drain(
        self, nodes: Sequence[str], reason: str, owner: str | None = None, move: bool = False
    ) -> list[NodeView]:
        return self._act("/nodes/drain", NodeAction(_listed(nodes), reason, owner, move))

    def resume(self, nodes: Sequence[str], owner: str | None = None) -> list[NodeView]:
        """With no owner, this lifts the admins' own drain and a quarantine."""
        return self._act("/nodes/resume", NodeAction(_listed(nodes), owner=owner))

    def leave(self, nodes: Sequence[str]) -> list[NodeView]:
        return self._act("/nodes/leave", NodeAction(_listed(nodes)))

    def forget(self, nodes: Sequence[str]) -> None:
        self._act("/nodes/forget", NodeAction(_listed(nodes)))

    def blacklist(self) -> list[Ban]:
        return self.ask(list[Ban], "GET", "/blacklist")

    def blacklist_add(self, nodes: Sequence[str], comment: str) -> None:
        self._act("/blacklist/add", NodeAction(_listed(nodes), comment))

    def blacklist_remove(self, nodes: Sequence[str]) -> None:
        self._act("/blacklist/remove", NodeAction(_listed(nodes)))

    # The catalog

    def catalog_add(self, entry: Entry) -> None:
        self._tell("POST", "/catalog", entry)

    def catalog_entry(self, name: str) -> Entry | None:
        return next(iter(self.ask(list[Entry], "GET", "/catalog", name=name)), None)

    def catalog_find(self, query: str) -> list[Entry]:
        return self.ask(list[Entry], "GET", "/catalog", query=query)

    def catalog_remove(self, name: str, node: str | None = None) -> None:
        self._tell("DELETE", "/catalog", name=name, node=node)

    def _act(self, path: str, action: NodeAction) -> list[NodeView]:
        return self.ask(list[NodeView], "POST", path, action)

    def _tell(self, method: str, path: str, body: object = None, **query: Any) -> None:
        self.ask(type(None), method, path, body, **query)


def _listed(texts: Sequence[str]) -> list[str]:
    """A str is a sequence of them too, but nobody means its letters."""
    return [texts] if isinstance(texts, str) else list(texts)


def _chunks(pieces: Iterable[bytes]) -> Iterator[LogChunk]:
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        yield from (msgspec.json.decode(line, type=LogChunk) for line in lines if line)
