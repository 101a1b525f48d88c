"""One user's attempt directories in one place, as the head reaches them: through errands.sh."""

import asyncio
import base64
import io
import re
import tarfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from controlplane.dispatch.base import Desk
from controlplane.dispatch.portable import order as orders
from controlplane.dispatch.portable.ending import Said
from controlplane.dispatch.portable.polling import Bulk
from controlplane.dispatch.spool import STREAMS, NoRoom
from controlplane.model.errors import MusterError
from controlplane.model.records import Ending, Outcome, User
from controlplane.model.units import format_duration
from controlplane.scheduler.work import LiveTask
from controlplane.system import streams

# Less its comments, since it travels as an argument.
ERRANDS = re.sub(r"(?m)^ *#.*\n| # .*", "", Path(__file__).with_name("errands.sh").read_text())
KEPT_MINUTES = 3 * 24 * 60
BUNDLE_MINUTES = 10
PATIENCE = 60.0
MAX_ANSWER = 32 * 2**20
SIGNATURE = len(f"{'0' * 64}  -\n")
REVOKED = "?"
_SIGHTING = re.compile(rb"(?m)^([\w.-]+):([\w.,?-]*):([0-9]{1,18}):([0-9]{1,18}):((?:[\w+/=]{4})*)$")


class Dropped(Exception):
    """The way there broke. The command may or may not have run."""


# Runs a command as the user, with this input. It raises MusterError if the command fails, or Dropped.
Shell = Callable[[Sequence[str], streams.Pieces | None], AsyncGenerator[bytes, None]]


class Sighting(NamedTuple):
    claim: str  # the nodes that it began on, REVOKED, or nothing yet
    sizes: dict[str, int]  # of its logs
    said: Said | None  # once it has ended


class Berth:
    def __init__(self, desk: Desk, user: User, scratch: str, shell: Shell, launches: bool) -> None:
        """`launches`: attempts are started by `launch`, so a look can tell whether they are alive."""
        self._desk, self._user, self._shell = desk, user, shell
        self._launches = launches
        self.root = f"{scratch.rstrip('/')}/muster-{desk.settings.cluster}-{user.uid}"
        self._looks = Bulk(self._look)
        self._staging = asyncio.Lock()
        self._transfers = asyncio.Semaphore(3)
        self._short_errands = asyncio.Semaphore(4)
        self._tidying, self._tidy_at = Bulk(self._tidy), 0.0
        self._shipped: dict[tuple[str, str], int] = {}

    async def stage(self, task: LiveTask) -> None:
        """It may be repeated, as long as the attempt has not begun. A stop cuts it short."""
        attempt, order = task.attempt, orders.order_of(task, self._desk.settings)
        upstream = await self._desk.deliveries.upstream(task) if order.has_upstream else ""
        # Attempts with inputs take turns, so that each finds what the one before it brought.
        async with self._staging if orders.bundles(order, upstream) else self._transfers:
            files = orders.files(order, upstream) | {"limit": orders.limit(task) + "\n"}
            lacking = await self._errand("prepare", attempt.id, feed=_tar(files))
            for digest in orders.bundles(order, upstream):
                if digest.encode() in lacking and not attempt.stop:
                    if not (bundle := self._desk.spool.job(task.record.job) / digest).exists():
                        raise MusterError("the head no longer has the snapshot of an input")
                    await _gather(self._run("receive", attempt.id, digest, feed=streams.read(bundle)))

    async def launch(self, attempt: str, node: str) -> None:
        await self._errand("launch", attempt, node)

    async def put(self, attempt: str, name: str, text: str) -> None:
        await self._errand("put", attempt, name, text)

    async def stop(self, attempt: str) -> None:
        await self._errand("stop", attempt)

    async def revoke(self, attempt: str) -> Sighting | None:
        """Unless it has begun, it never will."""
        await self._errand("revoke", attempt)
        return await self.look(attempt)

    async def look(self, attempt: str) -> Sighting | None:
        """None if its directory is not there."""
        return (await self._looks.ask(attempt)).get(attempt)

    async def ship_logs(self, task: LiveTask, attempt: str, sighting: Sighting) -> None:
        for stream, size in sighting.sizes.items():
            if size > (offset := self._shipped.get((attempt, stream), 0)):
                log = _Signed(self._run("send_log", attempt, stream, str(offset), str(size - offset)))
                async with self._transfers, aclosing(log.source):
                    where = (task.record.job, attempt, stream, self._user)
                    log.verify(await self._desk.spool.write_log(*where, offset, log.pieces()))
                self._shipped[attempt, stream] = offset + log.size

    async def collect(self, task: LiveTask, attempt: str, sighting: Sighting, ending: Ending) -> Ending:
        """Puts its logs and results in the spool. After Dropped or NoRoom, call it again."""
        keep = bool(sighting.said and sighting.said.text("keep"))
        if ending.outcome is Outcome.LOST:
            ending = replace(ending, has_files=False)
            # No other attempt will make again what this one had made.
            keep |= not task.attempt.restartable and not task.step.spec.in_place
        try:
            await self.ship_logs(task, attempt, sighting)
            if ending.has_files:
                await self._fetch_results(task, attempt)
        except MusterError as error:
            if isinstance(error, NoRoom) and not task.attempt.stop:
                raise
            detail = f"its results could not be collected: {error}"
            ending = replace(
                ending, outcome=Outcome.STAGING_FAILED, detail=detail, has_files=False, hopeless=True
            )
            keep = True
        if not keep:
            return ending
        await self.keep(attempt)
        host = f"{task.attempt.nodes[0]}:" if self._launches else ""
        days = format_duration(60 * KEPT_MINUTES)
        note = f"its directory is kept for {days} in {host}{self.root}/{attempt}/work"
        return replace(ending, notes=(*ending.notes, note))

    async def keep(self, attempt: str) -> None:
        with suppress(MusterError):
            await self.put(attempt, "keep", "")

    async def clear(self, attempt: str) -> None:
        for stream in STREAMS:
            self._shipped.pop((attempt, stream), None)
        async with self._transfers:
            await _gather(self._run("clear", attempt))
        await self._tidying.ask(int(attempt.partition(".")[0]))

    async def _tidy(self, jobs: list[int]) -> None:
        """It walks all the directories, so while these jobs go on, once a minute will do."""
        more_to_come = all(job in self._desk.scheduler.jobs for job in jobs)
        if not more_to_come or self._desk.now().steady > self._tidy_at:
            self._tidy_at = self._desk.now().steady + 60
            await _gather(self._run("tidy", str(KEPT_MINUTES), str(BUNDLE_MINUTES * more_to_come)))

    async def _fetch_results(self, task: LiveTask, attempt: str) -> None:
        spool, results = self._desk.spool, _Signed(self._run("send_results", attempt))
        async with self._transfers, aclosing(results.source), spool.receive(results.pieces()) as received:
            results.verify(received.digest)
            if attempt in self._desk.scheduler.open:
                await spool.keep_results(received, task.record.job, task.name, self._user)

    async def _look(self, attempts: list[str]) -> dict[str, Sighting]:
        names = "".join(f"{attempt}\n" for attempt in attempts).encode()
        answer = await self._errand("look", "launched" if self._launches else "", feed=names)
        return {
            attempt.decode(): Sighting(
                claim.decode(),
                dict(zip(STREAMS, map(int, sizes), strict=True)),
                Said(base64.b64decode(ending)) if ending else None,
            )
            for attempt, claim, *sizes, ending in _SIGHTING.findall(answer)
        }

    async def _errand(self, *words: str, feed: bytes = b"") -> bytes:
        """One that takes no time to speak of."""

        async def pieces() -> AsyncIterator[bytes]:
            yield feed

        try:
            async with self._short_errands, asyncio.timeout(PATIENCE):
                return await _gather(self._run(*words, feed=pieces() if feed else None))
        except TimeoutError:
            raise Dropped(f"{self.root} does not answer") from None

    def _run(self, *words: str, feed: streams.Pieces | None = None) -> AsyncGenerator[bytes, None]:
        return self._shell(["sh", "-c", ERRANDS, "muster", self.root, *words], feed)


class _Signed:
    """A stream that ends with sha256sum's line for the rest of it."""

    def __init__(self, source: AsyncGenerator[bytes, None]) -> None:
        self.source, self.size, self._tail = source, 0, b""

    async def pieces(self) -> AsyncIterator[bytes]:
        async for piece in self.source:
            held = self._tail + piece
            body, self._tail = held[:-SIGNATURE], held[-SIGNATURE:]
            self.size += len(body)
            yield body

    def verify(self, digest: str) -> None:
        if not self._tail.startswith(digest.encode()):
            raise MusterError("a file arrived damaged")


async def _gather(source: AsyncGenerator[bytes, None]) -> bytes:
    answer = bytearray()
    async with aclosing(source):
        async for piece in source:
            answer += piece
            if len(answer) > MAX_ANSWER:
                raise MusterError("an errand's answer has no end")
    return bytes(answer)


def _tar(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            member, content = tarfile.TarInfo(name), text.encode()
            member.size, member.mode = len(content), 0o700
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
