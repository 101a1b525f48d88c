"""One attempt on this node, from its order to its release: fetch, hand to a keeper, relay, report."""

import asyncio
import hashlib
import logging
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from controlplane.model.errors import MusterError
from controlplane.model.messages import Ended, News, Progressed, Saved
from controlplane.model.orders import Control, Order, Progress
from controlplane.model.records import Ending, Outcome
from controlplane.model.settings import NannySettings
from controlplane.model.units import format_duration
from controlplane.nanny import facts
from controlplane.nanny.boards import Board, Brief, Status, Steering, boottime
from controlplane.nanny.cache import Cache
from controlplane.nanny.confine import Confinement
from controlplane.nanny.scratch import FORMAT, NEW, Record, Scratch
from controlplane.nanny.transfers import Transfers
from controlplane.system import streams
from controlplane.system.accounts import Account
from controlplane.system.files import trouble
from controlplane.system.helpers import Accounts, Helpers, when_exited

log = logging.getLogger(__name__)
RELAY_EVERY = 0.25
PACK_RESULTS = (
    *("tar", "--create", "--format=pax", "--blocking-factor=128", "--no-recursion"),
    *("--null", "--verbatim-files-from", "--no-unquote", "--files-from=../own/outputs"),
)


@dataclass
class Services:
    """What all attempts share."""

    node: str
    boot: str
    settings: NannySettings
    accounts: Accounts
    keepers: Helpers
    scratch: Scratch
    cache: Cache
    confinement: Confinement
    transfers: Transfers
    tell: Callable[[News], None]


class Attempt:
    def __init__(self, services: Services, attempt_id: str, control: Control) -> None:
        self._on, self.id = services, attempt_id
        self._folder = services.scratch.folder(attempt_id)
        self._steering = Steering(control)
        self._record: Record | None = None
        self._keeper_has_it = False
        self._progress = Progress()
        self._shipped = {"stdout": 0, "stderr": 0}
        self._ending: Ending | None = None
        self._ended_at = 0.0
        self._keep = False
        self._stopped, self._released = asyncio.Event(), asyncio.Event()

    # From the head

    def steer(self, control: Control) -> None:
        self._steering.control = control
        self._post_steering()
        if control.stop:
            self._stopped.set()

    def release(self, keep: bool) -> None:
        if not self._ending:
            self.steer(Control(stop=Outcome.LOST))
        self._keep |= keep
        self._released.set()

    def news(self) -> list[News]:
        """Its whole state, for a new connection."""
        if self._ending:
            return [Ended(self.id, replace(self._ending, ago=max(0.0, boottime() - self._ended_at)))]
        return [Progressed(self.id, self._progress)]

    # Its life

    async def run(self, order: Order) -> None:
        try:
            account = await self._on.accounts.of(order.user)
            self._on.scratch.prepare(self._folder, account, self._steering.control)
            if order.inputs or order.has_upstream or order.checkpoint:
                await _unless(self._stopped, self._fetch(order, account))
            stop = self._steering.control.stop
            status = Status(ending=Ending(stop)) if stop else await self._hand_over(order, account)
        except (MusterError, OSError) as error:
            cause = f"on {self._on.node}, {trouble(error)}" if isinstance(error, OSError) else str(error)
            status = Status(ending=Ending(Outcome.STAGING_FAILED, cause))
        await self._conclude(status)

    async def examine(self) -> bool:
        """After a restart: whether it ever began. If not, it is dropped, and the head sends it again."""
        with suppress(FileNotFoundError), closing(Board(self._folder.record, Record, os.O_RDONLY)) as board:
            self._record = board.read()
        if not self._record:
            return False
        if self._record.boot != self._on.boot:
            return True
        # A keeper that got its order says so at once, and one that got none ends.
        while self._keeper_lives() and not self._status().began:
            await asyncio.sleep(0.02)
        with closing(Board(self._folder.steering, Steering, os.O_RDONLY)) as board:
            self._steering = board.read() or self._steering
        status = self._status()
        self._progress = status.progress
        return status.began

    async def adopt(self) -> None:
        record = self._record
        assert record
        if record.boot != self._on.boot:
            # Even if it had ended: what it wrote may not have reached the disk.
            await self._conclude(Status(ending=Ending(Outcome.LOST, f"{self._on.node} restarted")))
            return
        self._on.confinement.hold_cpus(record.cpus)
        if self._keeper_lives():
            with suppress(ProcessLookupError):
                await self._relay_until(when_exited(record.keeper))
        status = await self._verdict(record)
        self._on.confinement.forget(record.keeper)
        await self._conclude(status)

    async def _fetch(self, order: Order, account: Account) -> None:
        base, folder, transfers = f"/attempts/{self.id}", self._folder, self._on.transfers

        async def bring(key: str, path: str, digest: str | None, target: Path) -> None:
            await self._on.cache.link(
                account, key, partial(transfers.download, f"{base}/{path}", digest=digest), target
            )

        for number, item in enumerate(() if order.in_place else order.inputs):
            if item.bundle:
                await bring(item.bundle, f"bundles/{item.bundle}", item.bundle, folder.bundle(number))
            elif not item.fingerprint and all(copy.node != self._on.node for copy in item.copies):
                key = hashlib.sha256(f"{item.copies} {order.submitted_at}".encode()).hexdigest()
                await bring(key, f"loans/{number}", None, folder.bundle(number))
        if order.has_upstream and (digest := await transfers.ask(f"{base}/upstream")):
            await bring(digest, f"bundles/{digest}", digest, folder.upstream)
        if order.checkpoint and not order.in_place and not order.rank:
            await bring(self.id, "checkpoint", None, folder.resume)
            self._on.cache.drop(account, self.id)

    async def _hand_over(self, order: Order, account: Account) -> Status:
        confinement = self._on.confinement
        async with self._on.keepers.borrow(account) as keeper:
            cpus = confinement.take_cpus(order.slots)
            try:
                confinement.enter(keeper.pid, cpus, order.memory)
                started, oom_kills = facts.started(keeper.pid), confinement.oom_kills(keeper.pid)
                record = Record(
                    FORMAT, self._on.boot, account, keeper.pid, started, order.restartable, cpus, oom_kills
                )
                with closing(Board(self._folder.record, Record, NEW)) as board:
                    board.write(record)
            except OSError:
                confinement.free_cpus(cpus)
                raise
            self._record = record
            await self._relay_until(keeper.ask(Brief(order, account.home, self._on.settings.nice, cpus)))
            return await self._verdict(record)

    async def _relay_until(self, keeper_done: Awaitable[object]) -> None:
        self._keeper_has_it = True
        self._post_steering(wake=False)
        loop, relays = asyncio.get_running_loop(), list[asyncio.Task[None]]()

        def begin() -> None:
            relays.extend(
                map(loop.create_task, (self._relay_status(), self._relay_logs(), self._relay_checkpoints()))
            )

        # Most tasks of a large array are over before there is anything to relay.
        timer = loop.call_later(RELAY_EVERY / 2, begin)
        try:
            await keeper_done
        finally:
            self._keeper_has_it = False
            timer.cancel()
            for relay in relays:
                relay.cancel()

    async def _verdict(self, record: Record) -> Status:
        status, confinement = self._status(), self._on.confinement
        killed_for_memory = confinement.oom_kills(record.keeper) > record.oom_kills
        if not status.ending:
            await confinement.sweep(record.keeper, self.id, self._on.node)
            status.ending = Ending(Outcome.LOST, f"the process that kept it on {self._on.node} was killed")
        if killed_for_memory and status.ending.outcome in (Outcome.FAILED, Outcome.KILLED, Outcome.LOST):
            status.ending = replace(status.ending, outcome=Outcome.OUT_OF_MEMORY, detail="ran out of memory")
        confinement.free_cpus(record.cpus)
        return status

    async def _conclude(self, status: Status) -> None:
        assert status.ending
        ending, self._ended_at = status.ending, status.ended_at or boottime()
        self._keep |= status.keep
        if record := self._record:
            try:
                if ending.has_files or self._unshipped():
                    await _unless(self._released, self._send_results(ending, record.account))
            except MusterError as error:
                detail = f"its results could not be collected: {error}"
                ending = replace(
                    ending, outcome=Outcome.STAGING_FAILED, detail=detail, has_files=False, hopeless=True
                )
                self._keep = True
            # No other attempt will make again what this one had made.
            self._keep |= (
                ending.outcome is Outcome.LOST and not record.restartable and _has_entries(self._folder.work)
            )
        if self._keep:
            place = f"{self._on.node}:{self._on.scratch.kept(self.id)}"
            days = format_duration(self._on.settings.keep_undeclared)
            ending = replace(ending, notes=(*ending.notes, f"its directory is kept for {days} in {place}"))
        self._ending = ending
        if not self._released.is_set():
            self._on.tell(*self.news())
            await self._released.wait()
        if self._on.scratch.clear(self.id, self._keep):
            await self._on.scratch.empty_trash()

    async def _send_results(self, ending: Ending, account: Account) -> None:
        await self._ship_logs()
        if ending.has_files:
            results = partial(streams.output_of, account.command(*PACK_RESULTS), self._folder.work)
            await self._on.transfers.upload(f"/attempts/{self.id}/results", results)

    # While it runs

    async def _relay_status(self) -> None:
        while True:
            status = self._status()
            if status.began and not status.ending and status.progress != self._progress:
                self._progress = status.progress
                self._on.tell(*self.news())
            await asyncio.sleep(RELAY_EVERY)

    async def _relay_logs(self) -> None:
        with suppress(MusterError):
            while True:
                await self._ship_logs()
                await asyncio.sleep(RELAY_EVERY)

    async def _relay_checkpoints(self) -> None:
        while True:
            if (captured := self._status().captured) > self._steering.answered:
                try:
                    await self._send_checkpoint()
                    self._steering.refusal = ""
                except MusterError as error:
                    self._steering.refusal = str(error)[:500]
                self._steering.answered = captured
                self._post_steering()
            await asyncio.sleep(RELAY_EVERY)

    async def _send_checkpoint(self) -> None:
        assert self._record
        # A task in place leaves its checkpoint where it is.
        if not os.path.lexists(self._folder.capture[0]):
            self._on.tell(Saved(self.id))
            return
        command = self._record.account.command("cat", *(path.name for path in self._folder.capture))
        source = partial(streams.output_of, command, self._folder.own)
        await self._on.transfers.upload(f"/attempts/{self.id}/checkpoint", source, patient=False)

    def _unshipped(self) -> dict[str, int]:
        sizes = {stream: (self._folder.path / stream).stat().st_size for stream in self._shipped}
        return {stream: size for stream, size in sizes.items() if size != self._shipped[stream]}

    async def _ship_logs(self) -> None:
        for stream, size in self._unshipped().items():
            # A program that opens /dev/stdout anew cuts its log short.
            offset = self._shipped[stream] if size > self._shipped[stream] else 0
            piece = partial(streams.read, self._folder.path / stream, offset, size)
            await self._on.transfers.upload(f"/attempts/{self.id}/logs/{stream}?offset={offset}", piece)
            self._shipped[stream] = size

    def _status(self) -> Status:
        with closing(Board(self._folder.status, Status, os.O_RDONLY)) as board:
            return board.read() or Status()

    def _post_steering(self, wake: bool = True) -> None:
        if self._record and self._record.boot == self._on.boot and not self._ending:
            with closing(Board(self._folder.steering, Steering, os.O_WRONLY)) as board:
                board.write(self._steering)
            # A keeper that has only just started has no handler yet, and looks at the board anyway.
            if wake and self._keeper_has_it and self._status().began and self._keeper_lives():
                os.kill(self._record.keeper, signal.SIGUSR1)

    def _keeper_lives(self) -> bool:
        assert self._record
        started = facts.started(self._record.keeper)
        return started is not None and started == self._record.keeper_started


async def _unless(event: asyncio.Event, work: Awaitable[None]) -> None:
    """Does the work, or abandons it when the event comes."""
    working, waiting = asyncio.ensure_future(work), asyncio.ensure_future(event.wait())
    try:
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()
    finally:
        working.cancel()
        waiting.cancel()


def _has_entries(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())
