"""Requests about jobs."""

import asyncio
import math

from aiohttp import web

from controlplane.head import views
from controlplane.head.api.callers import answer, body, caller, option
from controlplane.head.head import Head
from controlplane.head.jobs import Jobs
from controlplane.head.logs import LogReader
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Job
from controlplane.model.records import JobRecord
from controlplane.model.site import Site
from controlplane.scheduler.explain import why
from controlplane.system.http import stream

JOB = "/jobs/{job:[0-9]{1,18}}"
TOKEN = "{token:[0-9a-f]{16,64}}"
MAX_LISTED = 100_000
LONGEST_WAIT = 30.0


class JobsApi:
    def __init__(self, head: Head, jobs: Jobs) -> None:
        self._head, self._jobs = head, jobs

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/site", self._site),
            web.post(f"/uploads/{TOKEN}/bundles", self._upload),
            web.post(f"/uploads/{TOKEN}/job", self._submit),
            web.post("/jobs", self._submit),
            web.get("/jobs", self._queue),
            web.get(JOB, self._show),
            web.get(f"{JOB}/why", self._why),
            web.get(f"{JOB}/logs", self._logs),
            web.post(f"{JOB}/cancel", self._cancel),
            web.post(f"{JOB}/retry", self._retry),
            web.post(f"{JOB}/extend", self._extend),
            web.post(f"{JOB}/wave-through", self._wave_through),
        ]

    async def _site(self, request: web.Request) -> web.Response:
        settings = self._head.settings
        return answer(Site(settings.readers, settings.dispatcher, settings.shared, settings.in_place))

    async def _upload(self, request: web.Request) -> web.Response:
        async with self._head.spool.receive(request.content.iter_any()) as received:
            self._head.spool.keep_upload(received, caller(request).user, request.match_info["token"])
        return answer(received.digest)

    async def _submit(self, request: web.Request) -> web.Response:
        spec = await body(request, Job)
        return answer(await self._jobs.submit(spec, caller(request).user, request.match_info.get("token")))

    async def _queue(self, request: web.Request) -> web.Response:
        since, asker = -math.inf if option(request, "all", bool, False) else math.inf, caller(request)

        def listing() -> web.Response:
            return answer([views.job_view(job, asker.may_see(job)) for job in self._head.store.jobs(since)])

        return await asyncio.to_thread(listing)

    async def _show(self, request: web.Request) -> web.Response:
        if seconds := option(request, "wait", float, 0.0):
            await self._jobs.wait(_id(request), min(LONGEST_WAIT, seconds))
        job = self._jobs.stored(_id(request))
        private = caller(request).may_see(job)
        if (limit := min(MAX_LISTED, option(request, "tasks", int, MAX_LISTED))) <= 0:
            return answer(views.job_view(job, private))
        return await asyncio.to_thread(
            lambda: answer(views.job_in_full(self._head.store, job, private, limit))
        )

    async def _why(self, request: web.Request) -> web.Response:
        job = await self._jobs.current(_id(request))
        if live := self._head.scheduler.jobs.get(job.id):
            return answer(f"Job {job.id} {why(self._head.scheduler.placer, live, self._head.now().wall)}.")
        reason = f": {job.reason}" if job.reason and caller(request).may_see(job) else ""
        return answer(f"Job {job.id} has ended as {job.state}{reason}.")

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        job, task = await self._own(request), request.query.get("task")
        if task is not None and not any(step.has_task(task) for step in self._head.store.spec(job.id).steps):
            raise BadInput(f"job {job.id} has no task {task!r}; `muster show {job.id}` lists them")
        reader = LogReader(self._head, job.id, task)
        return await stream(
            request, reader.lines(option(request, "follow", bool, False), option(request, "all", bool, False))
        )

    async def _cancel(self, request: web.Request) -> web.Response:
        await self._jobs.cancel(await self._own(request), caller(request).user)
        return answer()

    async def _retry(self, request: web.Request) -> web.Response:
        await self._jobs.retry((await self._own(request)).id)
        return answer()

    async def _extend(self, request: web.Request) -> web.Response:
        caller(request).must_be_admin()
        if not 0 < (seconds := await body(request, float)) < 1e9:
            raise BadInput("a job is extended by a duration above zero")
        await self._jobs.extend((await self._own(request)).id, seconds)
        return answer()

    async def _wave_through(self, request: web.Request) -> web.Response:
        caller(request).must_be_admin()
        await self._jobs.wave_through((await self._own(request)).id, await body(request, frozenset[str]))
        return answer()

    async def _own(self, request: web.Request) -> JobRecord:
        job = await self._jobs.current(_id(request))
        caller(request).must_own(job)
        return job


def _id(request: web.Request) -> int:
    return int(request.match_info["job"])
