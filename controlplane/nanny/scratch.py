"""Attempts' directories: making them, clearing them away, and keeping some for a while."""

import asyncio
import logging
import os
import time
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from controlplane.model.epochs import Sighting
from controlplane.model.orders import Control
from controlplane.nanny.boards import ATTEMPTS, Board, Folder, Status, Steering
from controlplane.system.accounts import Account

log = logging.getLogger(__name__)
FORMAT = 1
NEW = os.O_RDWR | os.O_CREAT | os.O_EXCL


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
        self._keep_for = keep_for
        for folder, mode in ((self._attempts, 0o711), (self._kept, 0o755), (self._trash, 0o700)):
            folder.mkdir(mode=mode, exist_ok=True)
        self._emptying = asyncio.Lock()

    def attempts(self) -> list[str]:
        return [path.name for path in self._attempts.iterdir()]

    def folder(self, attempt: str) -> Folder:
        return Folder(self._attempts / attempt)

    def kept(self, attempt: str) -> Path:
        return self._kept / attempt

    def prepare(self, folder: Folder, account: Account, control: Control) -> None:
        folder.path.mkdir(mode=0o711)
        for private in (folder.work, folder.own):
            private.mkdir(mode=0o700)
            account.give(private)
        for log_file in (folder.stdout, folder.stderr):
            log_file.touch(0o600)
            account.give(log_file)
        with closing(Board(folder.steering, Steering, NEW)) as steering:
            steering.write(Steering(control))
            account.give(steering.descriptor)
        with closing(Board(folder.status, Status, NEW)) as status:
            status.write(Status())
            account.give(status.descriptor)

    def clear(self, attempt: str, keep: bool = False, undelivered: bool = False) -> bool:
        """Whether that left trash to empty."""
        folder = self.folder(attempt)
        # The record goes first: the rest, without it, is never taken for an attempt.
        folder.record.unlink(missing_ok=True)
        if keep or undelivered:
            with suppress(FileNotFoundError):
                folder.work.chmod(0o700)
                folder.work.rename(self.kept(attempt if keep else f"{attempt}.undelivered"))
        try:
            for file in (folder.steering, folder.status, folder.stdout, folder.stderr):
                file.unlink(missing_ok=True)
            for directory in (folder.own, folder.work, folder.path):
                with suppress(FileNotFoundError):
                    directory.rmdir()
        except OSError:
            folder.path.rename(self._trash / attempt)
            return True
        return False

    async def delivered(self, attempt: str) -> None:
        """At a later try, so the directory that was kept for it can go."""
        with suppress(FileNotFoundError):
            self._discard(self.kept(f"{attempt}.undelivered"))
            await self.empty_trash()

    def expire(self) -> None:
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
