"""Attempts' directories: making them, clearing them away, and keeping some for a while."""

import asyncio
import logging
import os
import time
from collections import defaultdict
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from controlplane.model.orders import Control
from controlplane.nanny.boards import ATTEMPTS, Folder
from controlplane.nanny.directory import Directory, make
from controlplane.system.accounts import Account

log = logging.getLogger(__name__)
# So that one `rm` serves many short tasks.
TRASH_GATHERS = 0.2


class Scratch:
    def __init__(self, state: Path, keep_for: float) -> None:
        self._attempts, self._kept, self._trash = state / ATTEMPTS, state / "kept", state / "trash"
        self._spare, self._keep_for = state / "spare", keep_for
        modes = {self._attempts: 0o711, self._kept: 0o755, self._trash: 0o700, self._spare: 0o700}
        for folder, mode in modes.items():
            folder.mkdir(mode=mode, exist_ok=True)
        self._spares: defaultdict[Account, list[Directory]] = defaultdict(list)
        self._emptying, self._trashed = asyncio.Lock(), asyncio.Event()

    def attempts(self) -> list[str]:
        return [path.name for path in self._attempts.iterdir()]

    def folder(self, attempt: str) -> Folder:
        return Folder(f"{self._attempts}/{attempt}")

    def kept(self, attempt: str) -> Path:
        return self._kept / attempt

    def prepare(self, folder: Folder, account: Account, control: Control) -> Directory:
        if spares := self._spares[account]:
            directory = spares.pop()
        else:
            make(folder, account)
            directory = Directory(folder)
        try:
            # First, so that no nanny finds the last attempt's record under this one's name.
            directory.reset(control)
            directory.move(folder)
        except OSError:
            directory.close()
            raise
        return directory

    def recycle(self, attempt: str, directory: Directory, account: Account) -> bool:
        """A directory in which a task has left no trace can serve that user's next one.

        Making and removing its eight entries takes longer than a short task.
        """
        try:
            if not directory.as_new():
                return False
        except OSError:
            return False
        self._spares[account].append(directory)
        # The next order mostly comes in one frame with the release, and then one move does.
        asyncio.get_running_loop().call_soon(self._park, attempt, directory, directory.folder, account)
        return True

    def _park(self, attempt: str, directory: Directory, left_at: Folder, account: Account) -> None:
        if directory.folder is not left_at:
            return
        try:
            directory.move(Folder(f"{self._spare}/{attempt}"))
        except OSError:
            self._spares[account] = [spare for spare in self._spares[account] if spare is not directory]
            directory.close()
            with suppress(OSError):
                self.clear(attempt)

    def clear(self, attempt: str, keep: bool = False, undelivered: bool = False) -> None:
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
            self._trashed.set()

    def delivered(self, attempt: str) -> None:
        """At a later try, so the directory that was kept for it can go."""
        with suppress(OSError):  # else it expires
            self._discard(self.kept(f"{attempt}.undelivered"))

    def expire(self) -> None:
        for directory in chain(*self._spares.values()):
            directory.close()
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
        self._trashed.set()

    async def keep_trash_empty(self) -> None:
        while await self._trashed.wait():
            self._trashed.clear()
            with suppress(OSError):  # the health checks meet the same trouble, and report it
                await self.empty_trash()
            await asyncio.sleep(TRASH_GATHERS)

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
