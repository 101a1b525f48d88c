"""The nanny's one connection to the head: heartbeats, the lease, and dialling again."""

import asyncio
import logging
import os
import random
import time
from collections.abc import Awaitable, Callable, Sequence

import aiohttp
import msgspec

from controlplane.model.errors import MusterError
from controlplane.model.messages import Instruction, News, Reply, Report, batches
from controlplane.nanny.boards import Board, boottime
from controlplane.nanny.transfers import Transfers

log = logging.getLogger(__name__)
_decode = msgspec.msgpack.Decoder(Reply).decode
# A busy node is answered hundreds of times a second. It forgoes a renewal by less than this part of a lease.
LEASE_STEP = 0.01
LONGEST_WAIT = 60.0
# While the head stores one frame, news gathers for the next, since a frame costs more than what is in it.
NEWS_GATHERS = 0.005


class Link:
    def __init__(
        self,
        transfers: Transfers,
        lease: Board[float],
        greeting: Callable[[], Sequence[News]],
        obey: Callable[[Instruction], None],
        lose_lease: Callable[[], None],
        join_epoch: Callable[[], Awaitable[None]],
    ) -> None:
        """`greeting` is the node's whole state, so news that is lost with a connection is no loss."""
        self._transfers, self._lease, self._greeting, self._obey = transfers, lease, greeting, obey
        self._lose_lease, self._join_epoch = lose_lease, join_epoch
        self._lease_end = lease.read() or 0.0
        self._heartbeat, self._jitter = 5.0, 0.2  # until the head gives its own
        self._news: list[News] = []
        self._sent_at = self._acked = 0.0
        self._has_news, self._answered = asyncio.Event(), asyncio.Event()
        self._trouble = ""
        self._timeouts = 0  # in a row, with no answer between them
        self.leaving = False
        self.skew = 0.0

    def tell(self, *news: News) -> None:
        self._news += news
        self._has_news.set()

    def set_lease(self, end: float) -> None:
        try:
            self._lease.write(end)
            self._lease_end = end
        except OSError:
            self._lose_lease()

    def lease_left(self) -> float:
        return max(0.0, self._lease_end - boottime())

    async def flushed(self) -> None:
        """Returns when the head has stored all that it was told."""
        since = boottime()
        self.tell()
        while self._acked < since:
            self._answered.clear()
            await self._answered.wait()

    async def run(self) -> None:
        pause = 0.05
        while True:
            acked = self._acked
            try:
                await self._converse()
            except (aiohttp.ClientError, OSError, msgspec.DecodeError, MusterError) as error:
                self._complain(str(error) or "it does not answer")
                self._timeouts = min(self._timeouts + 1, 4) if isinstance(error, TimeoutError) else 0
            if self._acked > acked:
                self._transfers.interrupt()
                pause, self._timeouts = 0.05, 0
            # Spread out, so that a whole cluster does not dial a restarted head at once.
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, self._heartbeat / 2)

    async def _dial(self) -> aiohttp.ClientWebSocketResponse:
        try:
            return await self._transfers.dial()
        except aiohttp.WSServerHandshakeError:
            await self._join_epoch()
            return await self._transfers.dial()

    async def _converse(self) -> None:
        # For the dial, and again for the answer to Hello. To give up wastes the head's work on a handshake,
        # so this grows with each timeout, or a head that all nodes dial at once might answer none.
        patience = min(LONGEST_WAIT, 2**self._timeouts * max(5, 4 * self._heartbeat))
        async with asyncio.timeout(patience):
            socket = await self._dial()
        self._news = list(self._greeting())
        speaking = asyncio.create_task(self._speak(socket))
        try:
            while (frame := await socket.receive(patience)).type is aiohttp.WSMsgType.BINARY:
                self._hear(_decode(frame.data))
                patience = max(2, 3 * self._heartbeat)
            self._complain(frame.extra or "it closed the connection")
        finally:
            speaking.cancel()
            # A dead connection would hold a polite close up.
            closing = asyncio.create_task(socket.close())
            await asyncio.wait([closing], timeout=0.2)
            closing.cancel()
            await asyncio.gather(speaking, closing, return_exceptions=True)

    async def _speak(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while True:
            self._has_news.clear()
            news, self._news, self._sent_at = tuple(self._news), [], boottime()
            lease_left = max(0.0, self._lease_end - self._sent_at)
            for batch in batches(news):
                report = Report(self._sent_at, lease_left, os.getloadavg()[0], self.leaving, batch)
                await socket.send_bytes(msgspec.msgpack.encode(report))
            # Any frame shows life, so a heartbeat goes only after a silence.
            await _until(self._has_news, self._heartbeat * (1 + random.uniform(-1, 1) * self._jitter))
            if self._acked < self._sent_at:
                self._answered.clear()
                await _until(self._answered, NEWS_GATHERS)

    def _hear(self, reply: Reply) -> None:
        for instruction in reply.instructions:
            self._obey(instruction)
        if reply.more:
            return
        if not 0 <= reply.acked + reply.lease - self._lease_end < reply.lease * LEASE_STEP:
            self.set_lease(reply.acked + reply.lease)
        if reply.acked > self._acked and boottime() - reply.acked < 1:
            self.skew = time.time() - reply.wall
        self._acked = reply.acked
        self._answered.set()
        if (self._heartbeat, self._jitter) != (reply.heartbeat, reply.jitter):
            self._heartbeat, self._jitter = reply.heartbeat, reply.jitter
            self.tell()
        if self._trouble != "none":
            self._trouble = "none"
            log.info("Connected to the head.")

    def _complain(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._trouble = trouble
            skew = (
                " Is this node's clock right?" if "not yet valid" in trouble or "expired" in trouble else ""
            )
            log.warning("No link to the head: %s.%s", trouble.rstrip("."), skew)


async def _until(event: asyncio.Event, seconds: float) -> None:
    timer = asyncio.get_running_loop().call_later(seconds, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
