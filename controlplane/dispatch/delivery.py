"""The head's side of its couriers: what each task's results become, and where they go."""

import asyncio
import hashlib
from collections import defaultdict
from pathlib import Path

import msgspec

from controlplane.dispatch.courier import Combine, Deliver, Pick, Receipt
from controlplane.dispatch.orders import fill, variables
from controlplane.dispatch.spool import Spool
from controlplane.model.errors import MusterError
from controlplane.model.jobs import DISCARD, Job, Step, literal
from controlplane.model.records import Attempt, Ending, Outcome, User
from controlplane.scheduler.work import LiveTask
from controlplane.system.files import sync, trouble
from controlplane.system.helpers import Accounts, Helpers

COURIERS_PER_USER = 4


def destination(job: Job, step: Step) -> str:
    """A template."""
    return step.to or f"{literal(job.folder.rstrip('/'))}/muster-${{MUSTER_JOB}}/${{MUSTER_TASK}}"


class Deliveries:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._couriers = Helpers("controlplane.dispatch.courier", spool.root)
        self._turns: defaultdict[User, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(COURIERS_PER_USER)
        )
        self.accounts = Accounts("the head")
        self.underway: set[str] = set()  # attempts

    def request(self, task: LiveTask, ending: Ending) -> Deliver | None:
        """None if there is nothing to deliver."""
        job, step, job_id = task.job.spec, task.step.spec, task.record.job
        if not (ending.has_files or step.stdout or step.stderr or self._spool.has_files(job_id)):
            return None
        logs = {
            path: named
            or (job.deliver_logs and f"{destination(job, step)}/muster-{job_id}.{task.name}.{stream[3:]}")
            for stream, named in (("stdout", step.stdout), ("stderr", step.stderr))
            if not (named and step.in_place) and named != DISCARD
            if (path := self._log(task, stream, wanted_empty=bool(named) and ending.exit_code is not None))
        }
        if not ending.has_files and not any(logs.values()):
            return None
        values = variables(task)
        to = fill(destination(job, step), values)
        outputs = step.outputs or ()
        picks = [
            Pick(fill(output.pattern, values), fill(output.to or f"{literal(to)}/", values))
            for output in outputs
        ]
        return Deliver(
            name=_name(task.attempt),
            label=f"{job_id}-{task.name}",
            umask=job.umask,
            journal=self._inside(self._journal(job_id, task.attempt)),
            anchors=job.anchors,
            results=self._inside(self._spool.results(job_id, task.name)) if ending.has_files else None,
            to=to,
            picks=picks if any(output.to for output in outputs) else [],
            logs={self._inside(path): fill(template, values) for path, template in logs.items() if template},
            provisional=ending.outcome is not Outcome.SUCCEEDED,
            earlier=[self._inside(self._journal(job_id, attempt)) for attempt in task.record.attempts[:-1]],
        )

    async def deliver(self, request: Deliver, owner: User) -> Receipt:
        try:
            for path in (request.journal, *request.logs):
                (self._spool.root / path).parent.mkdir(mode=0o711, exist_ok=True)
                self._spool.create(self._spool.root / path, owner)
            await asyncio.to_thread(sync, (self._spool.root / request.journal).parent)
            return await self._send(request, owner)
        except OSError as error:
            return Receipt(failure=f"on the head, {trouble(error)}")
        except MusterError as error:
            return Receipt(failure=str(error))

    def clear(self, task: LiveTask, ending: Ending) -> None:
        """Once the delivery is stored as done. What a later step or a retry needs stays."""
        if not self._spool.has_files(task.record.job):
            return
        if ending.outcome is Outcome.SUCCEEDED:
            self._journal(task.record.job, task.attempt).unlink(missing_ok=True)
        if ending.has_files and not any(task.record.step in step.after for step in task.job.spec.steps):
            self._spool.results(task.record.job, task.name).unlink(missing_ok=True)

    async def upstream(self, task: LiveTask) -> str:
        """The digest of a bundle with the earlier steps' outputs. Empty if they made none."""
        folder = self._spool.job(task.record.job)
        pointer = folder / f"{task.record.step}.upstream"
        async with self._spool.lock(pointer):
            if not pointer.is_symlink():
                results = await asyncio.to_thread(_results_of, folder, task.step.spec.after)
                if not results:
                    return ""
                bundle, owner = folder / f"{task.record.step}.combined", task.job.record.owner
                self._spool.create(bundle, owner)
                request = Combine({path.stem: self._inside(path) for path in results}, self._inside(bundle))
                if failure := (await self._send(request, owner)).failure:
                    raise MusterError(
                        f"the results of the earlier steps could not be joined on the head: {failure}"
                    )
                digest = await asyncio.to_thread(_seal, bundle)
                pointer.symlink_to(digest)
            return pointer.readlink().name

    async def _send(self, request: Deliver | Combine, owner: User) -> Receipt:
        async with self._turns[owner], self._couriers.borrow(await self.accounts.of(owner)) as courier:
            answer = await courier.ask(request)
        return (
            msgspec.json.decode(answer, type=Receipt) if answer else Receipt(failure="its courier was killed")
        )

    def _log(self, task: LiveTask, stream: str, wanted_empty: bool) -> Path | None:
        path = self._spool.log(task.record.job, task.attempt.id, stream)
        if stream == "stderr" and task.step.spec.stderr == task.step.spec.stdout is not None:
            return None
        return path if wanted_empty or path.exists() else None

    def _journal(self, job: int, attempt: Attempt) -> Path:
        return self._spool.job(job) / f"{_name(attempt)}.journal"

    def _inside(self, path: Path) -> str:
        return str(path.relative_to(self._spool.root))


def _name(attempt: Attempt) -> str:
    return f"{attempt.id}-{int((attempt.finished_at or 0) * 1000):x}"


def _results_of(folder: Path, steps: tuple[str, ...]) -> list[Path]:
    return sorted(path for step in steps for path in folder.glob(f"{step}.*.results"))


def _seal(bundle: Path) -> str:
    with bundle.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    sync(bundle.rename(bundle.with_name(digest)), bundle.parent)
    return digest
