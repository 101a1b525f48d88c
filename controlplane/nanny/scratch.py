"""Attempts' directories: making them, clearing them away, and keeping some for a while."""

import asyncio
import logging
import os
import stat
import time
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from controlplane.model.epochs import Sighting
from controlplane.model.orders import Control
from controlplane.nanny.boards import ATTEMPTS, Folder, Status, Steering, post
from controlplane.system.accounts import Account

log = logging.getLogger(__name__)
FORMAT = 1


class Record(Struct):
    """What the next nanny needs to adopt an attempt. Written before the keeper is told anything."""

    format: int
    boot: str
    account: Account
    keeper: int
    keeper_started: int | None
    restartable: bool
    kill_grace: float
    cpus: tuple[int, ...]
    memory: int
    oom_kills: int
    sighting: Sighting | None = None


class Scratch:
    def __init__(self, state: Path, keep_for: float) -> None:
        self._attempts, self._kept, self._trash = state / ATTEMPTS, state / "kept", state / "trash"
        self._spare, self._keep_for = state / "spare", keep_for
        modes = {self._attempts: 0o711, self._kept: 0o755, self._trash: 0o700, self._spare: 0o700}
        for folder, mode in modes.items():
            folder.mkdir(mode=mode, exist_ok=True)
        self._spares: defaultdict[Account, list[Folder]] = defaultdict(list)
        self._emptying = asyncio.Lock()

    def attempts(self) -> list[str]:
        return [path.name for path in self._attempts.iterdir()]

    def folder(self, attempt: str) -> Folder:
        return Folder(f"{self._attempts}/{attempt}")

    def kept(self, attempt: str) -> Path:
        return self._kept / attempt

    def prepare(self, folder: Folder, account: Account, control: Control) -> None:
        if spares := self._spares[account]:
            spare = spares.pop()
            _blank(spare, control)
            os.rename(spare.path, folder.path)
            return
        os.mkdir(folder.path, 0o711)
        for private in (folder.work, folder.own):
            os.mkdir(private, 0o700)
            account.give(private)
        Path(folder.record).touch(0o600)
        for file in (folder.steering, folder.status, folder.stdout, folder.stderr):
            Path(file).touch(0o600)
            account.give(file)
        _blank(folder, control)

    def recycle(self, attempt: str, account: Account) -> bool:
        """A directory in which a task has left no trace can serve that user's next one.

        Making and removing its eight entries takes longer than a short task.
        """
        folder, spare = self.folder(attempt), Folder(f"{self._spare}/{attempt}")
        try:
            if not _as_new(folder):
                return False
            os.rename(folder.path, spare.path)
        except OSError:
            return False
        self._spares[account].append(spare)
        return True

    def clear(self, attempt: str, keep: bool = False, undelivered: bool = False) -> bool:
        """Whether that left trash to empty."""
        folder = self.folder(attempt)
        # The record goes first: the rest, without it, is never taken for an attempt.
        Path(folder.record).unlink(missing_ok=True)
        if keep or undelivered:
            with suppress(FileNotFoundError):
                os.chmod(folder.work, 0o700)
                os.rename(folder.work, self.kept(attempt if keep else f"{attempt}.undelivered"))
        try:
            for file in (folder.steering, folder.status, folder.stdout, folder.stderr):
                Path(file).unlink(missing_ok=True)
            for directory in (folder.own, folder.work, folder.path):
                with suppress(FileNotFoundError):
                    os.rmdir(directory)
        except OSError:
            os.rename(folder.path, self._trash / attempt)
            return True
        return False

    async def delivered(self, attempt: str) -> None:
        """At a later try, so the directory that was kept for it can go."""
        with suppress(FileNotFoundError):
            self._discard(self.kept(f"{attempt}.undelivered"))
            await self.empty_trash()

    def expire(self) -> None:
        self._spares.clear()
        for spare in self._spare.iterdir():
            spare.rename(self._trash / f"spare-{spare.name}")
        for kept in self._kept.iterdir():
            # Moving it here set its ctime.
            if time.time() - kept.lstat().st_ctime > self._keep_for:
                self._discard(kept)

    def _discard(self, kept: Path) -> None:
        kept.chmod(0o700)
        kept.rename(self._trash / f"kept-{kept.name}")

    async def empty_trash(self) -> None:
        async with self._emptying:
            while trash := [f"./{path.name}" for path in islice(self._trash.iterdir(), 1000)]:
                # Without root, a folder that the task made read-only is in the way.
                if os.geteuid():
                    await self._run("chmod", "-R", "u+rwX", *trash)
                if not await self._run("rm", "-rf", "--one-file-system", *trash):
                    log.warning("Some of %s could not be removed.", self._trash)
                    return

    async def _run(self, *command: str) -> bool:
        process = await asyncio.create_subprocess_exec(*command, cwd=self._trash)
        return await process.wait() == 0


def _blank(folder: Folder, control: Control) -> None:
    post(folder.record, None)
    post(folder.steering, Steering(control))
    post(folder.status, Status())


def _as_new(folder: Folder) -> bool:
    for log_file in (folder.stdout, folder.stderr):
        status = os.stat(log_file)
        if status.st_size or status.st_mode != stat.S_IFREG | 0o600:
            return False
    attributes = os.listxattr(folder.path)
    return all(
        os.lstat(private).st_mode == stat.S_IFDIR | 0o700
        and not os.listdir(private)
        and os.listxattr(private) == attributes
        for private in (folder.work, f"{folder.path}/own")
    )
