"""What users do to jobs. Each change is stored before it is acknowledged."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakValueDictionary

from controlplane.head.head import Head
from controlplane.model.epochs import Epoch
from controlplane.model.errors import BadInput, MusterError, suggest
from controlplane.model.jobs import Job
from controlplane.model.records import JobRecord, State, User
from controlplane.model.views import Accepted
from controlplane.scheduler.admission import admit
from controlplane.scheduler.explain import impossible
from controlplane.scheduler.work import LiveJob

LAST_JOB = "last_job"


class Jobs:
    def __init__(self, head: Head) -> None:
        self._head = head
        self._last = int(head.store.meta(LAST_JOB))
        self._keys: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def stored(self, job: int) -> JobRecord:
        if record := self._head.store.job(job):
            return record
        gone = "; it is older than the head's retention" if 0 < job <= self._last else ""
        if gone and (epoch := self._head.store.document(Epoch)) and epoch.restoration:
            gone += ", or newer than the backup from which the head was restored"
        raise BadInput(f"there is no job {job}{gone}")

    def next_id(self) -> int:
        self.skip_past(self._last + 1)
        return self._last

    def skip_past(self, job: int) -> None:
        self._last = max(self._last, job)
        self._head.store.save_meta(LAST_JOB, self._last)

    async def current(self, job: int) -> JobRecord:
        """Newer than the stored record while the job is unfinished."""
        await self._finished([job])
        return live.record if (live := self._head.scheduler.jobs.get(job)) else self.stored(job)

    async def submit(self, spec: Job, owner: User, token: str | None = None) -> Accepted:
        if spec.key is None:
            return await self._accept(spec, owner, token, None)
        key = f"{owner.uid} {spec.key}"
        async with self._keys.setdefault(key, asyncio.Lock()):
            if earlier := self._head.store.job_with_key(key):
                return Accepted(earlier, [])
            return await self._accept(spec, owner, token, key)

    async def _accept(self, spec: Job, owner: User, token: str | None, key: str | None) -> Accepted:
        head = self._head
        if head.cannot_store:
            raise MusterError(f"the head cannot write its database ({head.cannot_store}); tell an admin")
        await head.deliveries.accounts.of(owner)
        record = admit(spec, 0, owner, head.settings, head.now().wall)
        if record.dispatcher not in head.dispatchers:
            remedy = suggest(record.dispatcher, head.dispatchers)
            raise BadInput(f"the dispatcher {record.dispatcher!r} is not set up here; {remedy}")
        head.dispatchers[record.dispatcher].check(spec, owner)
        uploads = head.spool.upload_folder(owner, token) if token else None
        _check_inputs(spec, {path.name for path in uploads.glob("*")} if uploads else set())
        after = [dependency.job for dependency in spec.after]
        await self._finished(after)

        record.id = self.next_id()
        try:
            await head.spool.open_job(record.id, uploads if uploads and uploads.exists() else None)
            job = head.scheduler.on_submit(record, spec, await self._finished(after), head.now().wall)
        except MusterError:
            head.spool.drop_job(record.id)
            raise
        head.store.save_spec(record.id, key, spec)
        notices = self._notices(job)
        await self._commit()
        return Accepted(record.id, notices)

    async def cancel(self, record: JobRecord, by: User) -> None:
        """Of a finished job, this gives up the results that are undelivered and the tasks on lost nodes."""
        head = self._head
        job = head.scheduler.jobs.get(record.id)
        if job is None:
            if not any(
                task.undelivered or task.silent_node for task in head.store.unsuccessful_tasks(record.id)
            ):
                return
            missing = (task.job for task in head.scheduler.missing.values() if task.record.job == record.id)
            job = next(missing, None) or LiveJob(record, head.store.spec(record.id))
        head.scheduler.on_cancel(job, f"cancelled by {by.name}", head.now().wall)
        await self._commit()

    async def retry(self, job: int) -> None:
        head = self._head
        spec = head.store.spec(job)
        finished = await self._finished(
            [job, *(after.job for after in spec.after if head.store.job(after.job))]
        )
        if job not in finished:
            raise MusterError(f"job {job} has not finished")
        if finished[job] is State.SUCCEEDED:
            raise MusterError(f"job {job} succeeded, so there is nothing to retry")
        record = self.stored(job)
        if record.dispatcher not in head.dispatchers:
            raise MusterError(f"the dispatcher {record.dispatcher} is no longer set up here")
        if all(step.ready_at is None for step in record.steps.values()):
            for after in spec.after:
                self.stored(after.job)
        head.scheduler.on_retry(record, spec, head.store.unsuccessful_tasks(job), finished, head.now().wall)
        await self._commit()

    async def extend(self, job: int, seconds: float) -> None:
        if not (live := self._head.scheduler.jobs.get(job)):
            raise MusterError(f"job {job} has finished")
        if not any(step.time for step in live.record.steps.values()):
            raise MusterError(f"job {job} has no time limit")
        self._head.scheduler.on_extend(live, seconds)
        await self._commit()

    async def wave_through(self, job: int, owners: frozenset[str]) -> None:
        if live := self._head.scheduler.jobs.get(job):
            self._head.scheduler.on_wave_through(live, owners)
            await self._commit()

    async def wait(self, job: int, timeout: float) -> None:
        with self._head.watching(job) as finished, suppress(TimeoutError):
            if not self.stored(job).state.final:
                await asyncio.wait_for(finished.wait(), timeout)

    async def _finished(self, jobs: Iterable[int]) -> dict[int, State]:
        """The states of those that are not with the scheduler, once the store has caught up with it."""
        while True:
            states = {job: self.stored(job).state for job in jobs if job not in self._head.scheduler.jobs}
            if all(state.final for state in states.values()):
                return states
            await self._head.stored()

    def _notices(self, job: LiveJob) -> list[str]:
        head = self._head
        if head.dispatchers[job.record.dispatcher].places:
            return []
        reasons = {
            name: impossible(head.scheduler.floor, step.shape(), head.now().wall)
            for name, step in job.steps.items()
        }
        return [
            f"no known node can run {f'step {name} of ' * (len(reasons) > 1)}job {job.record.id}, "
            f"so it waits: it {reason}"
            for name, reason in reasons.items()
            if reason
        ]

    async def _commit(self) -> None:
        self._head.changed()
        await self._head.stored()


def _check_inputs(spec: Job, uploaded: set[str]) -> None:
    for item in {item for step in spec.steps if not step.in_place for item in step.all_inputs()}:
        linked = item.path and item.fingerprint
        if not (item.bundle in uploaded if item.bundle else linked or item.copies):
            raise BadInput(f"the input {item.name} was not sent with the job")
        if not all(copy.node for copy in item.copies):
            raise BadInput(f"a copy of the input {item.name} names no node")
