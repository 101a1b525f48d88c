"""Files to and from the head, over HTTPS beside the link. What fails for a passing reason is tried again."""

import asyncio
import hashlib
import io
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import aiohttp
from yarl import URL

from controlplane.model.epochs import STAMP_HEADER
from controlplane.model.errors import Forbidden, MusterError
from controlplane.model.identity import HEAD_NAME
from controlplane.model.messages import MAX_FRAME
from controlplane.system import streams

log = logging.getLogger(__name__)
Result = TypeVar("Result")
# Silence for this long means that the connection is dead.
SILENCE = 300.0


class Refusal(MusterError):
    """The head will not have it, and asking again will not help."""


class Damaged(Exception):
    pass


class Transfers:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext) -> None:
        self._session = aiohttp.ClientSession(
            URL.build(scheme="https", host=host, port=port),
            connector=aiohttp.TCPConnector(ssl=tls, limit=0, socket_factory=_impatient),
            timeout=aiohttp.ClientTimeout(sock_read=SILENCE),
            read_bufsize=streams.PIECE,
        )
        self._underway: set[asyncio.Timeout] = set()

    async def dial(self) -> aiohttp.ClientWebSocketResponse:
        return await self._session.ws_connect("/link", server_hostname=HEAD_NAME, max_msg_size=MAX_FRAME)

    def present(self, stamp: str) -> None:
        """With every request from now on."""
        self._session.headers[STAMP_HEADER] = stamp

    async def testify(self, testimony: bytes) -> str:
        """Returns the stamp of the head's epoch."""
        async with self._session.post(
            "/testimony", data=io.BytesIO(testimony), server_hostname=HEAD_NAME
        ) as response:
            if not response.ok:
                raise Refusal(await response.text())
            return await response.text()

    def interrupt(self) -> None:
        """The link broke, so these connections are probably dead too. Each transfer starts again."""
        for deadline in self._underway:
            if not deadline.expired():
                deadline.reschedule(0)

    async def close(self) -> None:
        await self._session.close()

    async def ask(self, path: str, text: str = "") -> str:
        async def once() -> str:
            async with self._session.post(path, data=text, server_hostname=HEAD_NAME) as response:
                return await (await _checked(response)).text()

        return await self._persist(once)

    async def download(self, path: str, target: Path, digest: str | None = None) -> bool:
        """Whether there was anything. A checkpoint has no digest as a whole, but one for each chunk."""

        async def once() -> bool:
            async with self._session.get(path, server_hostname=HEAD_NAME) as response:
                if (await _checked(response)).status == 204:
                    return False
                with target.open("wb") as sink:
                    received = await streams.write(response.content.iter_any(), sink.write)
            if received != (digest or response.headers.get("Sha256", received)):
                raise Refusal("a file from the head arrived damaged")
            return True

        return await self._persist(once)

    async def upload(self, path: str, source: Callable[[], streams.Pieces], patient: bool = True) -> None:
        """`patient`: wait for room, if the head's disk is full."""

        async def once() -> None:
            digest, failures = hashlib.sha256(), []

            async def body() -> AsyncIterator[bytes]:
                try:
                    async for piece in source():
                        digest.update(piece)
                        yield piece
                except (streams.SourceFailed, OSError) as error:
                    failures.append(streams.SourceFailed(str(error)))
                    raise

            try:
                async with self._session.put(path, data=body(), server_hostname=HEAD_NAME) as response:
                    if response.status == 507 and not patient:
                        raise Refusal(await response.text())
                    if await (await _checked(response)).text() != digest.hexdigest():
                        raise Damaged(f"{path} arrived damaged")
            finally:
                if failures:
                    raise failures[0]

        await self._persist(once)

    async def _persist(self, once: Callable[[], Awaitable[Result]]) -> Result:
        pause = 0.1
        while True:
            try:
                async with asyncio.timeout(None) as deadline:
                    self._underway.add(deadline)
                    try:
                        return await once()
                    finally:
                        self._underway.discard(deadline)
            except (aiohttp.ClientError, TimeoutError, Damaged) as error:
                if pause == 0.1:
                    log.info("A transfer will be tried again: %s", str(error) or "the link broke")
            await asyncio.sleep(pause)
            pause = min(2 * pause, 3)


def _impatient(address: aiohttp.AddrInfoType) -> socket.socket:
    """It gives a silent host about 7 s. aiohttp's own limit would also cut short a busy head's handshake."""
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 2)
    return connection


async def _checked(response: aiohttp.ClientResponse) -> aiohttp.ClientResponse:
    if response.status == Forbidden.http_status:
        raise Forbidden(await response.text())
    if 400 <= response.status < 500:
        raise Refusal(await response.text())
    response.raise_for_status()
    return response
