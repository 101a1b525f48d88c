"""The files that nannies fetch and send. A node has access only to those of its open attempts."""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web

from controlplane.dispatch.base import Desk
from controlplane.dispatch.nanny.connection import node_of
from controlplane.dispatch.spool import NoRoom, Received
from controlplane.model.errors import Forbidden, MusterError, Unreachable
from controlplane.model.messages import Instruction, Lend
from controlplane.model.nodes import Liveness
from controlplane.scheduler.work import LiveTask
from controlplane.system import streams
from controlplane.system.http import stream

ATTEMPT = "/attempts/{attempt}"
WAITS = "its output waits on its node"


@dataclass
class Loan:
    lender: str
    arrived: asyncio.Future[Received]
    returned: asyncio.Event


class Files:
    def __init__(self, desk: Desk, send: Callable[[str, Instruction], bool]) -> None:
        self._desk, self._send = desk, send
        self._loans: dict[str, Loan] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(ATTEMPT + "/bundles/{digest:[0-9a-f]{64}}", self._get_bundle),
            web.post(ATTEMPT + "/upstream", self._join_upstream),
            web.get(ATTEMPT + "/checkpoint", self._get_checkpoint),
            web.put(ATTEMPT + "/checkpoint", self._put_checkpoint),
            web.put(ATTEMPT + "/logs/{stream:stdout|stderr}", self._put_log),
            web.put(ATTEMPT + "/results", self._put_results),
            web.get(ATTEMPT + "/loans/{input:[0-9]{1,9}}", self._borrow),
            web.put("/loans/{token}", self._lend),
            web.post("/loans/{token}/failure", self._fail_to_lend),
        ]

    def _task(self, request: web.Request, publishing: bool = False) -> LiveTask:
        if (attempt := request.match_info["attempt"]) in self._desk.scheduler.missing:
            raise Unreachable("whether that attempt goes on is decided when its node says Hello")
        task = self._desk.scheduler.open.get(attempt)
        if (
            not task
            or node_of(request, self._desk.settings) not in task.attempt.nodes[: 1 if publishing else None]
        ):
            raise Forbidden("that attempt is not open on this node")
        return task

    async def _get_bundle(self, request: web.Request) -> web.StreamResponse:
        path = self._desk.spool.job(self._task(request).record.job) / request.match_info["digest"]
        if not path.exists():
            raise MusterError("the head no longer has the snapshot of an input")
        return await stream(request, streams.read(path))

    async def _join_upstream(self, request: web.Request) -> web.Response:
        return web.Response(text=await self._desk.deliveries.upstream(self._task(request)))

    async def _get_checkpoint(self, request: web.Request) -> web.StreamResponse:
        task, checkpoints = self._task(request, publishing=True), self._desk.checkpoints
        if not (generations := checkpoints.generations(task.record.job, task.name)):
            return web.Response(status=204)
        self._desk.scheduler.on_resumed(task, generations[-1])
        self._desk.changed()
        return await stream(request, checkpoints.read(task.record.job, task.name, generations[-1]))

    async def _put_checkpoint(self, request: web.Request) -> web.Response:
        def current() -> LiveTask:
            return self._task(request, publishing=True)

        task = current()
        async with self._desk.spool.receive(request.content.iter_any()) as received:
            await self._desk.checkpoints.add(task.record.job, task.name, received, current)
        self._desk.scheduler.on_checkpoint(current(), self._desk.now().wall)
        self._desk.changed()
        return web.Response(text=received.digest)

    async def _put_log(self, request: web.Request) -> web.Response:
        task = self._task(request, publishing=True)
        where = (task.record.job, task.attempt.id, request.match_info["stream"], task.job.record.owner)
        with self._waiting_for_room(task):
            digest = await self._desk.spool.write_log(
                *where, int(request.query["offset"]), request.content.iter_any()
            )
        return web.Response(text=digest)

    async def _put_results(self, request: web.Request) -> web.Response:
        task = self._task(request, publishing=True)
        with self._waiting_for_room(task):
            async with self._desk.spool.receive(request.content.iter_any()) as received:
                self._task(request, publishing=True)
                await self._desk.spool.keep_results(
                    received, task.record.job, task.name, task.job.record.owner
                )
        return web.Response(text=received.digest)

    async def _borrow(self, request: web.Request) -> web.StreamResponse:
        """A catalogued file goes from a node that holds it, through the spool, to the one that asks."""
        task = self._task(request)
        item = task.step.spec.task_inputs(task.record.position)[int(request.match_info["input"])]
        failures = []
        for copy in item.copies:
            assert copy.node
            token, loan = (
                secrets.token_hex(16),
                Loan(copy.node, asyncio.get_running_loop().create_future(), asyncio.Event()),
            )
            self._loans[token] = loan
            try:
                received = await self._arrival(
                    loan, Lend(token, task.job.record.owner, copy.path, task.job.record.submitted_at)
                )
                return await stream(request, streams.read(received.path), {"Sha256": received.digest})
            except MusterError as error:
                failures.append(f"{copy.node}: {error}")
            finally:
                del self._loans[token]
                loan.returned.set()
        raise MusterError(f"no copy of {item.name} could be had ({'; '.join(failures)})")

    async def _arrival(self, loan: Loan, lend: Lend) -> Received:
        if self._send(loan.lender, lend):
            while self._desk.roster.nodes[loan.lender].state in (Liveness.UP, Liveness.LEAVING):
                if (await asyncio.wait([loan.arrived], timeout=1))[0]:
                    return loan.arrived.result()
        raise MusterError("it is not connected")

    def _loan(self, request: web.Request) -> Loan:
        loan = self._loans.get(request.match_info["token"])
        if not loan or loan.lender != node_of(request, self._desk.settings) or loan.arrived.done():
            raise Forbidden("nobody waits for that file")
        return loan

    async def _lend(self, request: web.Request) -> web.Response:
        self._loan(request)
        async with self._desk.spool.receive(request.content.iter_any()) as received:
            loan = self._loan(request)
            loan.arrived.set_result(received)
            await loan.returned.wait()
        return web.Response(text=received.digest)

    async def _fail_to_lend(self, request: web.Request) -> web.Response:
        failure = await request.text()
        self._loan(request).arrived.set_exception(MusterError(failure[:500]))
        return web.Response()

    @contextmanager
    def _waiting_for_room(self, task: LiveTask) -> Iterator[None]:
        """A nanny waits for room on the head, but a task that is told to stop must be able to end."""
        attempt = task.attempt

        def warn(warning: str) -> None:
            if attempt.id in self._desk.scheduler.open:
                self._desk.scheduler.on_progress(task, attempt.stalled, warning)
                self._desk.changed()

        try:
            yield
        except NoRoom as error:
            if attempt.stop:
                raise MusterError(str(error)) from None
            warn(f"{WAITS}: {error}")
            raise
        if attempt.warning.startswith(WAITS):
            warn("")
