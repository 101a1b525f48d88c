"""The port for YACS clients. Nobody is identified there, so a request chooses only how long to sleep."""

import asyncio
import logging
import os
import pwd
import socket
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from controlplane.head.head import Head
from controlplane.head.jobs import Jobs
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.jobs import MAX_PARTS, Job, Part, Step, Text
from controlplane.model.records import State, User
from controlplane.model.units import format_duration, format_size
from controlplane.system.accounts import user_of
from controlplane.system.daemon import background

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
MAX_REQUEST = 2**20
MAX_CONNECTIONS = 64
TIME_TO_SEND = 5.0
COMMAND = ("sh", "-c", 'exec sleep "$YACS_DURATION"')


# With no field of an open type and none unknown, the decoder never nests deeper than these two do.
class TimedTask(Struct, forbid_unknown_fields=True):
    duration: Annotated[float, Meta(ge=0)]
    task_id: str | int = ""


class Request(Struct, forbid_unknown_fields=True):
    job_id: Annotated[Text, Meta(max_length=200)] | int
    map_tasks: Annotated[list[TimedTask], Meta(max_length=MAX_PARTS)] = []
    reduce_tasks: Annotated[list[TimedTask], Meta(max_length=MAX_PARTS)] = []


def read_request(data: bytes, max_duration: float) -> Job:
    try:
        request = msgspec.json.decode(data.decode("utf-8-sig"), type=Request)
    except (ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"it is not a YACS request: {str(error)[:200]!r}") from None
    phases = {"map": request.map_tasks, "reduce": request.reduce_tasks}
    steps: list[Step] = []
    for name, tasks in phases.items():
        if any(task.duration > max_duration for task in tasks):
            raise BadInput(f"a {name} task is longer than yacs_max_duration, {format_duration(max_duration)}")
        # -0.0 passes for 0, and sleep would read it as an option.
        if parts := tuple(Part(variables={"YACS_DURATION": f"{task.duration:z.3f}"}) for task in tasks):
            after = tuple(step.name for step in steps)
            steps.append(Step(name, COMMAND, after=after, parts=parts, outputs=()))
    if not steps:
        raise BadInput("it has no tasks")
    return Job(f"yacs-{request.job_id}"[:256], "/", tuple(steps), deliver_logs=False)


class YacsPort:
    def __init__(self, head: Head, jobs: Jobs, port: int) -> None:
        self._head, self._jobs = head, jobs
        self._owner = _owner(head.settings.yacs_user)
        self._connections = asyncio.Semaphore(MAX_CONNECTIONS)
        self._admitting = asyncio.Lock()
        try:
            self._listener = socket.create_server((HOST, port), backlog=1024)
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise MusterError(f"cannot listen on yacs_port {port} ({cause}); choose another") from None
        self._listener.setblocking(False)

    async def run(self) -> None:
        log.info("YACS requests to %s:%d run as %s.", *self._listener.getsockname(), self._owner.name)
        while True:
            # A client reads no answer, so one too many is left waiting with the kernel, and not turned away.
            await self._connections.acquire()
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError as error:
                log.warning("A YACS connection could not be accepted: %s.", error.strerror)
                self._connections.release()
                await asyncio.sleep(1)
            else:
                background(self._serve(connection))

    async def _serve(self, connection: socket.socket) -> None:
        try:
            with connection:
                if data := await _receive(connection):
                    await self._submit(read_request(data, self._head.settings.yacs_max_duration))
        except MusterError as error:
            log.warning("A YACS request was refused: %s.", error)
        finally:
            self._connections.release()

    async def _submit(self, job: Job) -> None:
        size, most = sum(step.size for step in job.steps), self._head.settings.yacs_max_tasks
        async with self._admitting:
            if (depth := self._depth()) + size > most:
                raise BadInput(
                    f"it would add {size} to {depth} unfinished tasks, and yacs_max_tasks is {most}"
                )
            await self._jobs.submit(job, self._owner)

    def _depth(self) -> int:
        """Asked of the scheduler each time, so it holds across a restart, a cancel and a retry."""
        return sum(
            job.record.count(State.WAITING) + job.record.count(State.RUNNING)
            for job in self._head.scheduler.jobs.values()
            if job.spec.steps[0].command == COMMAND and job.record.owner == self._owner
        )


async def _receive(connection: socket.socket) -> bytes:
    data = bytearray()
    try:
        async with asyncio.timeout(TIME_TO_SEND):
            while piece := await asyncio.get_running_loop().sock_recv(connection, 2**16):
                data += piece
                if len(data) > MAX_REQUEST:
                    raise BadInput(f"it is larger than {format_size(MAX_REQUEST)}")
    except TimeoutError:
        raise BadInput(f"it was not sent and closed within {format_duration(TIME_TO_SEND)}") from None
    except OSError as error:
        raise BadInput(f"its connection broke ({error.strerror})") from None
    return bytes(data)


def _owner(name: str) -> User:
    if os.geteuid():
        return user_of(os.geteuid())
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise BadInput(f"yacs_user {name!r} has no account on the head; name one that has") from None
    if 0 in (entry.pw_uid, entry.pw_gid):
        raise BadInput(f"yacs_user {name!r} has root's rights; name an unprivileged account, such as nobody")
    return User(entry.pw_name, entry.pw_uid)
