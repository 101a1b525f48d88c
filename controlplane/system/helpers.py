"""The outside of helpers. They are kept for a while, because starting Python costs more than a short task."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from controlplane.model.records import User
from controlplane.system.accounts import Account, look_up

IDLE_LIFE = 60.0
ACCOUNT_LIFE = 30.0


class Helper:
    def __init__(
        self, process: subprocess.Popen[bytes], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.pid = process.pid
        self.started = started(process.pid)
        self.idle_since = 0.0
        self._reader, self._writer = reader, writer
        self.exited = when_exited(process.pid)
        self.exited.add_done_callback(lambda _: process.poll())

    async def ask(self, request: object) -> bytes | None:
        """Its answer, or None if it died."""
        self._writer.write(msgspec.json.encode(request) + b"\n")
        try:
            return await self._reader.readuntil()
        except (asyncio.IncompleteReadError, ConnectionError):
            await asyncio.shield(self.exited)
            return None

    def dismiss(self) -> None:
        self._writer.close()


class Helpers:
    def __init__(self, module: str, folder: Path, on_exit: Callable[[int], None] = lambda pid: None) -> None:
        """They run in `folder`, and need no right to the path above it."""
        self._module, self._folder, self._on_exit = module, folder, on_exit
        self._idle: defaultdict[Account, list[Helper]] = defaultdict(list)
        self._expiry: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def borrow(self, account: Account) -> AsyncIterator[Helper]:
        helper = self._take(account) or await self._start(account)
        try:
            yield helper
        except BaseException:
            helper.dismiss()
            raise
        self._idle[account].append(helper)
        helper.idle_since = time.monotonic()
        self._expire_later()

    def _take(self, account: Account) -> Helper | None:
        while self._idle[account]:
            helper = self._idle[account].pop()
            if not helper.exited.done():
                return helper
            helper.dismiss()
        return None

    def _expire_later(self) -> None:
        self._expiry = self._expiry or asyncio.get_running_loop().call_later(IDLE_LIFE / 4, self._expire)

    def _expire(self) -> None:
        self._expiry = None
        for idle in self._idle.values():
            while idle and time.monotonic() - idle[0].idle_since > IDLE_LIFE:
                idle.pop(0).dismiss()
        if any(self._idle.values()):
            self._expire_later()

    async def _start(self, account: Account) -> Helper:
        ours, theirs = socket.socketpair()
        with theirs:
            # Not through asyncio, which kills its children when the daemon stops.
            process = subprocess.Popen(
                [sys.executable, "-I", "-X", "utf8", "-m", self._module, msgspec.json.encode(account)],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                cwd=self._folder,
                env={"PATH": os.defpath},
                start_new_session=True,
            )
        helper = Helper(process, *await asyncio.open_unix_connection(sock=ours, limit=2**24))
        helper.exited.add_done_callback(lambda _: self._on_exit(helper.pid))
        return helper


class Accounts:
    """Lookups off the event loop, remembered briefly."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._known: dict[User, Account] = {}

    async def of(self, user: User) -> Account:
        if account := self._known.get(user):
            return account
        account = self._known[user] = await asyncio.to_thread(look_up, user, self._where)
        asyncio.get_running_loop().call_later(ACCOUNT_LIFE, self._known.pop, user, None)
        return account


def started(pid: int) -> int | None:
    """With the id, this tells a process from every other since boot. None if it is dead."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == b"Z" else int(fields[18])


def when_exited(pid: int) -> asyncio.Future[None]:
    """The process need not be a child."""
    loop = asyncio.get_running_loop()
    exited: asyncio.Future[None] = loop.create_future()
    pidfd = os.pidfd_open(pid)

    def finish() -> None:
        loop.remove_reader(pidfd)
        os.close(pidfd)
        if not exited.done():
            exited.set_result(None)

    loop.add_reader(pidfd, finish)
    return exited
