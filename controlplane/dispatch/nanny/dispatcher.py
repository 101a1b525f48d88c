"""Running attempts through nannies, and giving up on those whose nodes are lost."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from controlplane.dispatch import orders
from controlplane.dispatch.base import Desk, Dispatcher
from controlplane.dispatch.nanny.connection import Connection, node_of
from controlplane.dispatch.nanny.files import Files
from controlplane.dispatch.nanny.parts import Parts
from controlplane.model.errors import MusterError
from controlplane.model.jobs import Job
from controlplane.model.messages import (
    MAX_FRAME,
    PROTOCOL,
    Ended,
    Health,
    Hello,
    Instruction,
    News,
    Progressed,
    Refused,
    Release,
    Report,
    Run,
    Saved,
    SignOff,
    Steer,
)
from controlplane.model.nodes import Liveness
from controlplane.model.records import Ending, Outcome, User
from controlplane.model.units import format_duration
from controlplane.scheduler.retries import patience
from controlplane.scheduler.work import LiveTask
from controlplane.system import daemon
from controlplane.system.http import certified_peer, errors_as_text

log = logging.getLogger(__name__)
PROBE_TIME = 3.0
_decode = msgspec.msgpack.Decoder(Report).decode


class NannyDispatcher(Dispatcher):
    def __init__(self, name: str, desk: Desk) -> None:
        super().__init__(name, desk)
        self._connections: dict[str, Connection] = {}
        self._parts: dict[str, Parts] = {}
        self._closing = False
        self.secret = ""  # the epoch's, which also guards the app
        self.app = app = web.Application(middlewares=[errors_as_text])
        app.router.add_get("/link", self._converse)
        app.router.add_routes(Files(desk, self.send).routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=False)

    async def open(self) -> None:
        settings = self.desk.settings
        await self._runner.setup()
        tls = daemon.tls(Path(settings.identity), server=True)
        await web.TCPSite(self._runner, settings.host, settings.port, ssl_context=tls, backlog=4096).start()

    def check(self, job: Job, owner: User) -> None:
        """It honours everything."""

    async def run(self) -> None:
        while True:
            await asyncio.sleep(min(0.5, self.desk.settings.heartbeat))
            for name in [
                name for name, node in self.desk.roster.nodes.items() if node.state is Liveness.LOST
            ]:
                self._give_up(name)

    def start(self, task: LiveTask) -> None:
        for node in task.attempt.nodes:
            self._order(self._parts_of(task), node)

    def steer(self, task: LiveTask) -> None:
        self._sync(self._parts_of(task))

    def release(self, task: LiveTask, attempt: str, keep: bool) -> None:
        ended = next(past for past in task.record.attempts if past.id == attempt)
        # One that was given up may have been taken up again since.
        for node in ended.nodes if ended.ending else ():
            self.send(node, Release(attempt, keep))

    def node_changed(self, name: str) -> None:
        """A lost node must say Hello again, to learn which of its attempts were replaced."""
        node = self.desk.roster.nodes.get(name)
        if (not node or node.state is Liveness.LOST) and name in self._connections:
            self._connections.pop(name).cut()

    async def probe(self, name: str) -> bool | None:
        profile = self.desk.roster.nodes[name].profile
        if not profile.has_nanny:
            return None
        address = URL.build(scheme="http", host=profile.host, port=profile.port, path="/health")
        with suppress(aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            async with (
                asyncio.timeout(PROBE_TIME),
                aiohttp.request("GET", address, allow_redirects=False) as answer,
            ):
                return bool(
                    msgspec.json.decode(await answer.content.read(4096), type=dict).get("name") == name
                )
        return False

    async def close(self) -> None:
        self._closing = True
        for connection in self._connections.values():
            connection.grant(self.desk.settings.planned_lease)
        flushes = asyncio.gather(
            *(link.flush() for link in self._connections.values()), return_exceptions=True
        )
        with suppress(TimeoutError):
            await asyncio.wait_for(flushes, 2)
        await self._runner.cleanup()

    def send(self, node: str, instruction: Instruction) -> bool:
        """What a node misses, it is told when it says Hello."""
        if connection := self._connections.get(node):
            connection.send(instruction)
        return connection is not None

    # What nannies say

    async def _converse(self, request: web.Request) -> web.WebSocketResponse:
        name, _ = certified_peer(request)
        socket = web.WebSocketResponse(max_msg_size=MAX_FRAME, compress=False, timeout=1)
        await socket.prepare(request)
        connection = Connection(request, socket, self.desk.settings)
        speaking = daemon.background(connection.speak())
        try:
            node_of(request, self.desk.settings)  # here, so that a nanny is told why it is refused
            async for frame in socket:
                if frame.type is not aiohttp.WSMsgType.BINARY:
                    break
                self._hear(name, connection, _decode(frame.data))
        except (MusterError, msgspec.DecodeError) as error:
            log.warning("The nanny of %s is turned away: %s.", name, error)
            await socket.close(
                code=aiohttp.WSCloseCode.POLICY_VIOLATION, message=str(error).encode("ascii", "replace")[:120]
            )
        finally:
            speaking.cancel()
            if self._connections.get(name) is connection:
                del self._connections[name]
                if not self._closing:
                    self.desk.apply(
                        self.desk.roster.on_unreachable(name, "its connection closed", self.desk.now())
                    )
        return socket

    def _hear(self, name: str, connection: Connection, report: Report) -> None:
        desk, now = self.desk, self.desk.now()
        if report.news and isinstance(hello := report.news[0], Hello):
            self._welcome(name, connection, hello)
        if self._connections.get(name) is not connection:
            raise MusterError("it has not said Hello since it was lost or replaced")
        if desk.roster.nodes[name].state is not Liveness.LEFT:
            desk.apply(desk.roster.on_heard(name, now, report.load, report.lease_left, report.leaving))
        for news in report.news:
            self._take(name, news)
        desk.after_commit(partial(connection.acknowledge, report.sent_at))

    def _welcome(self, name: str, connection: Connection, hello: Hello) -> None:
        desk, scheduler = self.desk, self.desk.scheduler
        if hello.protocol > PROTOCOL:
            raise MusterError("it is newer than the head; upgrade the head first")
        if earlier := self._connections.get(name):
            known = desk.roster.nodes[name]
            if known.state is not Liveness.SUSPECT and known.profile.incarnation != hello.profile.incarnation:
                earlier.poke()
                raise MusterError(f"another machine is connected as {name}")
            earlier.cut()
        desk.apply(desk.roster.on_announce(name, hello.profile, desk.now()))
        self._connections[name] = connection

        present = set(hello.attempts)
        scheduler.on_node_back(name, present, desk.now().wall)
        desk.changed()
        for task in self._tasks_on(name):
            desk.deliveries.underway.discard(task.attempt.id)
            parts = self._parts_of(task)
            parts.told.pop(name, None)
            if task.attempt.id in present:
                desk.after_commit(partial(self._sync, parts))
            elif task.attempt.incarnations[name] == hello.profile.incarnation:
                # The same memory would have a record of it, so the order never arrived.
                desk.after_commit(partial(self._order, parts, name))
            else:
                self._part_ended(parts, name, Ending(Outcome.LOST, f"{name} restarted"))
        for attempt in present - scheduler.floor.tasks[name].keys() - desk.deliveries.underway:
            desk.after_commit(partial(connection.send, Release(attempt)))

    def _take(self, name: str, news: News) -> None:
        desk, now = self.desk, self.desk.now()
        match news:
            case Health(problems):
                desk.apply(desk.roster.on_health(name, problems, now))
            case SignOff():
                desk.apply(desk.roster.on_sign_off(name, now))
            case Progressed() | Saved() | Ended() | Refused():
                task = desk.scheduler.floor.tasks[name].get(news.attempt)
                if task and task.job.record.dispatcher == self.name:
                    self._take_about(self._parts_of(task), name, news)
                    desk.changed()

    def _take_about(self, parts: Parts, name: str, news: Progressed | Saved | Ended | Refused) -> None:
        scheduler, task, now = self.desk.scheduler, parts.task, self.desk.now().wall
        match news:
            case Progressed(_, progress):
                parts.progress[name] = progress
                if name == task.attempt.nodes[0]:
                    scheduler.on_progress(task, progress.stalled, progress.warning[:1000])
                self._sync(parts)
            case Saved():
                scheduler.on_checkpoint(task, now)
            case Ended(_, ending):
                self._part_ended(parts, name, ending)
            case Refused() if len(task.attempt.nodes) == 1:
                del self._parts[task.attempt.id]
                scheduler.on_withdrawn(task, now)

    # Attempts

    def _tasks_on(self, name: str) -> list[LiveTask]:
        return [
            task
            for task in self.desk.scheduler.floor.tasks[name].values()
            if task.job.record.dispatcher == self.name
        ]

    def _parts_of(self, task: LiveTask) -> Parts:
        if task.attempt.id not in self._parts:
            self._parts[task.attempt.id] = Parts(task)
        return self._parts[task.attempt.id]

    def _is_open(self, parts: Parts) -> bool:
        return self._parts.get(parts.task.attempt.id) is parts

    def _order(self, parts: Parts, node: str) -> None:
        if self._is_open(parts) and node not in parts.endings:
            parts.told[node] = parts.control(node)
            rank = parts.task.attempt.nodes.index(node)
            order = orders.order(parts.task, self.desk.settings, rank, self.secret)
            self.send(node, Run(order, parts.told[node]))

    def _sync(self, parts: Parts) -> None:
        for node in parts.task.attempt.nodes if self._is_open(parts) else ():
            if (control := parts.control(node)) != parts.told.get(node):
                parts.told[node] = control
                self.send(node, Steer(parts.task.attempt.id, control))

    def _part_ended(self, parts: Parts, node: str, ending: Ending) -> None:
        parts.endings.setdefault(node, ending)
        if whole := parts.ending():
            del self._parts[parts.task.attempt.id]
            self.desk.ended(parts.task, whole, parts.silent)
        else:
            self._sync(parts)

    def _give_up(self, name: str) -> None:
        now, node = self.desk.now(), self.desk.roster.nodes[name]
        if (frozen_for := self.desk.roster.frozen_for(name, now)) is None:
            return
        for task in self._tasks_on(name):
            parts = self._parts_of(task)
            if name not in parts.endings and (
                parts.endings or frozen_for >= patience(task.attempt, node.seen_at)
            ):
                parts.silent = name
                detail = f"{name} was silent for {format_duration(max(0, now.wall - node.seen_at))}"
                detail += (
                    "" if task.attempt.restartable else "; if it comes back with the task, the task goes on"
                )
                self._part_ended(parts, name, Ending(Outcome.LOST, detail))
