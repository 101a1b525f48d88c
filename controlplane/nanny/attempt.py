"""One attempt on this node, from its order to its release: fetch, hand to a keeper, report, clear away."""

import asyncio
import hashlib
import logging
import math
import os
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from controlplane.model.epochs import Sighting
from controlplane.model.errors import Forbidden, MusterError
from controlplane.model.messages import Ended, News, Progressed
from controlplane.model.orders import Control, Order
from controlplane.model.records import Ending, Outcome
from controlplane.model.settings import NannySettings
from controlplane.model.units import format_duration
from controlplane.nanny.boards import Board, Brief, Status, Steering, boottime
from controlplane.nanny.cache import Cache
from controlplane.nanny.confine import Confinement
from controlplane.nanny.diary import Diary
from controlplane.nanny.directory import FORMAT, Directory, Record
from controlplane.nanny.handle import Handle
from controlplane.nanny.relay import Relay
from controlplane.nanny.scratch import Scratch
from controlplane.nanny.transfers import Transfers
from controlplane.system.accounts import Account
from controlplane.system.files import trouble
from controlplane.system.helpers import Accounts, Helpers, when_exited

log = logging.getLogger(__name__)
MAX_TEXT, MAX_NOTES = 2000, 10
# The directory of a longer attempt is never used again: its owner may have a shell in it.
BRIEF = 1.0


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
    diary: Diary
    confinement: Confinement
    transfers: Transfers
    tell: Callable[[News], None]


class Attempt:
    def __init__(self, services: Services, attempt_id: str, control: Control) -> None:
        self._on, self.id, self._control = services, attempt_id, control
        self._folder = services.scratch.folder(attempt_id)
        self.record: Record | None = None
        self._directory: Directory | None = None
        self._keeper: Handle | None = None
        self._relay: Relay | None = None
        self._ending: Ending | None = None
        self._began_at, self._ended_at = -math.inf, 0.0
        self._undelivered = False
        self._stopped, self._released = asyncio.Event(), asyncio.Event()
        self._answered = asyncio.Event()  # it is released, or all must be sent again
        self.sighting: Sighting | None = None

    # From the head

    def steer(self, control: Control) -> None:
        self._control = control
        if self._keeper and not self._ending:
            self._keeper.steer(control)
        if control.stop:
            self._stopped.set()

    def release(self, undelivered: bool) -> None:
        self.steer(Control(stop=Outcome.LOST))
        self._undelivered = undelivered
        self._released.set()
        self._answered.set()

    def start_over(self) -> None:
        """The head was restored from a backup, and may lack all that it was sent."""
        if self._relay:
            self._relay.start_over()
        self._ending = None
        self._answered.set()

    def lose_lease(self) -> None:
        """The lease cannot be written, so a task that depends on it would stay frozen for good."""
        if self._keeper and self._keeper.record.restartable:
            self._keeper.kill()

    def news(self) -> list[News]:
        """Its whole state, for a new connection."""
        if self._ending:
            return [Ended(self.id, replace(self._ending, ago=max(0.0, boottime() - self._ended_at)))]
        return [Progressed(self.id, self._relay.progress)] if self._relay else []

    # Its life

    async def run(self, order: Order) -> None:
        self._began_at = boottime()
        await self._see_through(self._launch(order))

    async def examine(self) -> bool:
        """After a restart: whether it ever began. If not, it is dropped, and the head sends it again."""
        with suppress(FileNotFoundError), closing(Board(self._folder.record, Record, os.O_RDONLY)) as board:
            self.record = board.read()
        self.sighting = self.record.sighting if self.record else None
        if not self.record or self.record.boot != self._on.boot:
            return self.record is not None
        self._directory = directory = Directory(self._folder)
        steering = directory.steering.read() or Steering(Control())
        keeper, relay = self._take_hold(directory, self.record, steering)
        # A keeper that got its order says so at once, and one that got none ends.
        give_up = boottime() + 10
        while keeper.lives() and not keeper.status().began:
            if boottime() > give_up:
                keeper.kill()
                return True
            await asyncio.sleep(0.02)
        relay.progress = keeper.status().progress
        if not (began := keeper.status().began):
            directory.close()
        return began

    async def adopt(self) -> None:
        await self._see_through(self._resume())

    async def _see_through(self, life: Awaitable[Status]) -> None:
        """Whatever goes wrong, the head hears of an end, and only once nothing of the task is left."""
        try:
            status = await life
        except Exception as error:
            if self._keeper:
                self._keeper.kill()
                await self._on.confinement.sweep(self._keeper.record.keeper, self.id, self._on.node)
            status = Status(ending=Ending(Outcome.STAGING_FAILED, self._explain(error)))
        if self._keeper:
            self._keeper.let_go()
        if self.record and self.record.boot == self._on.boot:
            self._on.confinement.free_cpus(self.record.cpus)
        self._ended_at = status.ended_at or boottime()
        keep = await self._hand_in(status)
        self._keeper = self._relay = None  # its boards are about to be closed, or another's
        went_well = self._ending and self._ending.outcome is Outcome.SUCCEEDED
        reusable = went_well and not (keep or self._undelivered) and boottime() - self._began_at < BRIEF
        if directory := self._directory:
            if reusable and self.record and self._on.scratch.recycle(self.id, directory, self.record.account):
                return
            directory.close()
        try:
            self._on.scratch.clear(self.id, keep, self._undelivered)
        except OSError as error:
            log.warning("The directory of %s could not be cleared away: %s.", self.id, trouble(error))

    async def _hand_in(self, status: Status) -> bool:
        """Until the head releases it. Returns whether its directory is to be kept."""
        while True:
            self._answered.clear()
            ending, keep = await self._send_results(status)
            if not (self._answered.is_set() or self._released.is_set()):
                self._ending = ending
                self._on.tell(*self.news())
                await self._answered.wait()
            if self._released.is_set():
                return keep

    async def _launch(self, order: Order) -> Status:
        self.sighting = _sighting(order, self._control)
        self._on.diary.note(self.id)
        account = await self._on.accounts.of(order.user)
        posted = self._control
        self._directory = directory = self._on.scratch.prepare(self._folder, account, posted)
        if order.inputs or order.has_upstream or order.checkpoint:
            await _unless(self._stopped, self._fetch(order, account))
        if self._control.stop:
            return Status(ending=Ending(self._control.stop))
        confinement = self._on.confinement
        async with self._on.keepers.borrow(account) as process:
            self.record = record = Record(
                format=FORMAT,
                boot=self._on.boot,
                account=account,
                keeper=process.pid,
                keeper_started=process.started,
                restartable=order.restartable,
                kill_grace=order.kill_grace,
                memory=order.memory,
                oom_kills=confinement.oom_kills(process.pid),
                cpus=confinement.take_cpus(order.slots),
                sighting=self.sighting,
            )
            confinement.enter(process.pid, record.cpus, record.memory)
            directory.record.write(record)
            keeper, relay = self._take_hold(directory, record, Steering(posted))
            if self._control != posted:
                keeper.steer(self._control)
            await relay.until(process.ask(Brief(order, account.home, self._on.settings.nice, record.cpus)))
            return await self._verdict(keeper)

    async def _resume(self) -> Status:
        if not (self._keeper and self._relay):
            # Even if it had ended: what it wrote may not have reached the disk.
            return Status(ending=Ending(Outcome.LOST, f"{self._on.node} restarted"))
        record, confinement = self._keeper.record, self._on.confinement
        confinement.hold_cpus(record.cpus)
        if self._keeper.lives():
            with suppress(ProcessLookupError):
                # To restart the nanny, Debian 12's systemd needs the controllers withdrawn, limits and all.
                confinement.enter(record.keeper, record.cpus, record.memory)
                await self._relay.until(when_exited(record.keeper))
        status = await self._verdict(self._keeper)
        confinement.forget(record.keeper)
        return status

    def _take_hold(self, directory: Directory, record: Record, steering: Steering) -> tuple[Handle, Relay]:
        self._keeper = Handle(directory, record, steering)
        self._relay = Relay(self.id, self._keeper, self._on.transfers, self._on.tell)
        return self._keeper, self._relay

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

    async def _verdict(self, keeper: Handle) -> Status:
        status, record, confinement = keeper.status(), keeper.record, self._on.confinement
        killed_for_memory = confinement.oom_kills(record.keeper) > record.oom_kills
        if not status.ending:
            keeper.kill()
            await confinement.sweep(record.keeper, self.id, self._on.node)
            status.ending = Ending(
                Outcome.LOST, f"its keeper on {self._on.node} was killed, or lost its disk"
            )
        if killed_for_memory and status.ending.outcome in (Outcome.FAILED, Outcome.KILLED, Outcome.LOST):
            status.ending = replace(status.ending, outcome=Outcome.OUT_OF_MEMORY, detail="ran out of memory")
        return status

    async def _send_results(self, status: Status) -> tuple[Ending, bool]:
        """The ending as the head is to hear it, and whether the directory has files that would be lost."""
        assert status.ending
        ending, keep = status.ending, status.keep
        try:
            if self._relay and (ending.has_files or self._relay.unshipped()):
                await _unless(self._released, self._relay.finish(ending.has_files))
        except Forbidden:
            ending = Ending(Outcome.LOST, "it was replaced")
        except Exception as error:
            if ending.outcome is not Outcome.LOST:
                detail = f"its results could not be collected: {self._explain(error)}"
                hopeless = isinstance(error, MusterError)
                ending = replace(
                    ending, outcome=Outcome.STAGING_FAILED, detail=detail, has_files=False, hopeless=hopeless
                )
        if self.record and ending.outcome in (Outcome.LOST, Outcome.STAGING_FAILED):
            # What it made is worth keeping unless another attempt will make it again.
            last = ending.hopeless or not self.record.restartable
            keep = last and _has_entries(Path(self._folder.work))
        notes = [note[:MAX_TEXT] for note in ending.notes[:MAX_NOTES]]
        if keep:
            days = format_duration(self._on.settings.keep_undeclared)
            notes.append(
                f"its directory is kept for {days} in {self._on.node}:{self._on.scratch.kept(self.id)}"
            )
        return replace(ending, detail=ending.detail[:MAX_TEXT], notes=tuple(notes), node=None), keep

    def _explain(self, error: Exception) -> str:
        if isinstance(error, MusterError):
            return str(error)
        if isinstance(error, OSError):
            return f"on {self._on.node}, {trouble(error)}"
        log.error("Attempt %s went wrong.", self.id, exc_info=error)
        return f"the nanny of {self._on.node} went wrong; its log has the details"


def _sighting(order: Order, control: Control) -> Sighting:
    return Sighting(
        user=order.user,
        job_name=order.job_name,
        folder=order.folder,
        alone=order.alone,
        nodes=order.nodes,
        slots=order.slots,
        memory=order.memory,
        gpus=tuple(filter(None, order.env.get("CUDA_VISIBLE_DEVICES", "").split(","))),
        time=control.time,
        restartable=order.restartable,
        seal=order.seal,
    )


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
    with suppress(OSError):
        return any(folder.iterdir())
    return folder.exists()
