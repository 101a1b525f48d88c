"""One nanny's connection, from the head's side."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from aiohttp import web

from controlplane.model.messages import Instruction, Reply, batches
from controlplane.model.settings import HeadSettings
from controlplane.system import ca
from controlplane.system.http import certified_peer


def node_of(request: web.Request, settings: HeadSettings) -> str:
    name, certificate = certified_peer(request)
    if settings.members is not None:
        ca.check_member(Path(settings.authority), name, certificate, name in settings.members)
    return name


class Connection:
    def __init__(self, request: web.Request, socket: web.WebSocketResponse, settings: HeadSettings) -> None:
        self._request, self._socket, self._settings = request, socket, settings
        self._outbox: list[Instruction] = []
        self._acked: float | None = None
        self._lease = settings.lease
        self._due, self._sending = asyncio.Event(), asyncio.Lock()

    def send(self, instruction: Instruction) -> None:
        self._outbox.append(instruction)
        self._due.set()

    def acknowledge(self, sent_at: float) -> None:
        self._acked = sent_at
        self._due.set()

    def grant(self, lease: float) -> None:
        self._lease = lease
        self._due.set()

    def poke(self) -> None:
        """Repeats the last answer. A machine that has rebooted since resets the connection."""
        self._due.set()

    async def speak(self) -> None:
        with suppress(ConnectionError):
            while await self._due.wait():
                self._due.clear()
                await self.flush()

    async def flush(self) -> None:
        # Nothing goes out before the answer to Hello is stored.
        async with self._sending:
            if (acked := self._acked) is None:
                return
            frames, self._outbox, settings = batches(self._outbox), [], self._settings
            for number, batch in enumerate(frames, 1):
                timing = (acked, self._lease, settings.heartbeat, settings.jitter, time.time())
                await self._socket.send_bytes(
                    msgspec.msgpack.encode(Reply(*timing, batch, number < len(frames)))
                )

    def cut(self) -> None:
        if transport := self._request.transport:
            transport.abort()
