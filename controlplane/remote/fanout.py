"""Runs a command on many machines, a bounded number at a time, and groups those that answer alike."""

import hashlib
import math
import os
import select
import shlex
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field

import paramiko
from msgspec import Struct

from controlplane.model.errors import MusterError
from controlplane.model.units import format_duration, format_size
from controlplane.remote.connection import connect
from controlplane.remote.route import BROKEN, Login, route_of

PIECE = 2**16
GRACE = 2.0  # between SIGTERM and SIGKILL
GLANCE = 0.1  # how often a wait looks at the clock and for a Ctrl-C
NO_STATUS = -1
# Hanging up leaves a command running, and older sshds signal none of root's. So beside the command runs a
# loop that reads the names of signals from the connection, and sends them to their process group.
WITH_SIGNALS = (
    'exec 3<&0 </dev/null; ( (trap "" TERM; while read -r name <&3; do kill -s "$name" 0; done) & ) '
    '>/dev/null 2>&1; exec "$@" 3<&-'
)


class Answer(Struct, frozen=True):
    exit_code: int | None = None
    error: str | None = None  # why there is no exit code
    stdout: str = ""
    stderr: str = ""
    truncated: bool = False

    @property
    def failure(self) -> str | None:
        return self.error or (f"exit status {self.exit_code}" if self.exit_code else None)


class Excerpt:
    """A stream's start and end. What lay between leaves its digest, so that unlike streams stay unlike."""

    def __init__(self, limit: int) -> None:
        self._half, self._kept = limit // 2, bytearray()
        self.dropped, self._digest = 0, hashlib.sha256()

    def add(self, piece: bytes) -> None:
        self._kept += piece
        if (excess := len(self._kept) - 2 * self._half) > 0:
            middle = slice(self._half, self._half + excess)
            self._digest.update(self._kept[middle])
            self.dropped += excess
            del self._kept[middle]

    def __str__(self) -> str:
        gap = f"\n[{format_size(self.dropped)} left out, SHA-256 {self._digest.hexdigest()[:16]}]\n"
        whole = self._kept[: self._half] + (gap.encode() if self.dropped else b"") + self._kept[self._half :]
        return whole.decode(errors="backslashreplace")


@dataclass
class Fanout:
    command: Sequence[str]
    parallel: int
    timeout: float  # none, if 0
    max_output: int
    _interrupted: threading.Event = field(default_factory=threading.Event)

    def run(self, nodes: Sequence[str], login_of: Callable[[str], Login]) -> dict[str, Answer]:
        """After a Ctrl-C it stops what is running, starts no more, and returns what there is."""
        with ThreadPoolExecutor(self.parallel) as pool:
            answers = {node: pool.submit(self._ask, node, login_of) for node in nodes}
            try:
                wait(answers.values())
            except KeyboardInterrupt:
                self._interrupted.set()
        return {node: answer.result() for node, answer in answers.items()}

    def _ask(self, node: str, login_of: Callable[[str], Login]) -> Answer:
        try:
            self._go_on()
            route = route_of(login_of(node))
            with connect(route) as fabric, fabric.transport.open_session(timeout=route.timeout) as channel:
                self._go_on()
                _start(channel, self.command, route.timeout)
                return self._follow(channel)
        except MusterError as error:
            return Answer(error=str(error))
        except BROKEN as error:
            cause = getattr(error, "strerror", None) or str(error)
            if not cause or "banner" in cause or "No existing session" in cause:
                cause = "no SSH server answered"
            return Answer(error=f"cannot connect: {cause}")

    def _go_on(self) -> None:
        if self._interrupted.is_set():
            raise MusterError("interrupted before it started")

    def _follow(self, channel: paramiko.Channel) -> Answer:
        streams = out, errors = Excerpt(self.max_output), Excerpt(self.max_output)
        deadline = time.monotonic() + (self.timeout or math.inf)
        error = None
        if not _read(channel, streams, deadline, self._interrupted.is_set):
            error = f"timed out after {format_duration(self.timeout)}"
            error = "interrupted" if self._interrupted.is_set() else error
            for name in ("TERM", "KILL"):
                with suppress(*BROKEN):
                    channel.sendall(f"{name}\n".encode())
                if _read(channel, streams, time.monotonic() + GRACE, lambda: False):
                    break
        elif channel.exit_status == NO_STATUS:
            error = "it was killed, or the connection broke"
        code = None if error else channel.exit_status
        return Answer(code, error, str(out), str(errors), bool(out.dropped or errors.dropped))


def alike(answers: Mapping[str, Answer]) -> dict[Answer, list[str]]:
    """Successes first, and the commonest first, so that the odd ones end up at the bottom of the screen."""
    groups: dict[Answer, list[str]] = {}
    for node, answer in answers.items():
        groups.setdefault(answer, []).append(node)
    return dict(sorted(groups.items(), key=lambda group: (bool(group[0].failure), -len(group[1]))))


def _start(channel: paramiko.Channel, command: Sequence[str], timeout: float) -> None:
    """sshd hands one string to the login shell, which must find the same words in it."""
    line = shlex.join(["exec", "sh", "-c", WITH_SIGNALS, "sh", *command])
    giving_up = threading.Timer(timeout, channel.get_transport().close)  # Paramiko would wait for ever
    giving_up.start()
    try:
        channel.exec_command(os.fsencode(line))
    finally:
        giving_up.cancel()


def _read(
    channel: paramiko.Channel, streams: tuple[Excerpt, Excerpt], deadline: float, stop: Callable[[], bool]
) -> bool:
    """Whether the command ended in time. Fabric's own `run` would keep all of its output in memory."""
    waiting = select.poll()
    waiting.register(channel, select.POLLIN)
    while time.monotonic() < deadline and not stop():
        all_sent = channel.eof_received or channel.closed
        if channel.recv_ready():
            streams[0].add(channel.recv(PIECE))
        elif channel.recv_stderr_ready():
            streams[1].add(channel.recv_stderr(PIECE))
        elif not all_sent:
            waiting.poll(GLANCE * 1000)
        elif channel.status_event.wait(GLANCE):
            return True
    return False
