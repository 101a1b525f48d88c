"""The head's files: snapshots of inputs, logs, and results on their way. None of this is in the database.

    uploads/UID-TOKEN/DIGEST    a submission under way; it becomes the job's folder
    bundles/UID-DIGEST          a hard link to each, so that a user's jobs share a snapshot
    jobs/JOB/                   DIGEST, ATTEMPT.stdout, ATTEMPT.stderr, TASK.results, STEP.upstream

The folders are the head's. What a courier must read or write belongs to the job's owner.
"""

import asyncio
import errno
import os
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from controlplane.model.errors import MusterError
from controlplane.model.records import User
from controlplane.model.units import format_size
from controlplane.system import streams
from controlplane.system.files import sync

STREAMS = ("stdout", "stderr")
ABANDONED_AFTER = 86400.0
LARGE_LOG = 2**20


class NoRoom(MusterError):
    http_status = 507


class Received(NamedTuple):
    path: Path
    digest: str


class Spool:
    def __init__(self, root: Path, reserve: int) -> None:
        """`reserve` bytes are left free, so that the database can always be written."""
        self.root, self._reserve = root, reserve
        shutil.rmtree(root / "incoming", ignore_errors=True)
        root.mkdir(mode=0o711, exist_ok=True)
        for name in ("incoming", "uploads", "bundles", "jobs"):
            (root / name).mkdir(mode=0o711 if name == "jobs" else 0o700, exist_ok=True)
        self.short_of_room = asyncio.Event()
        self._followers: defaultdict[int, list[Callable[[Path], None]]] = defaultdict(list)
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    def job(self, job: int) -> Path:
        return self.root / "jobs" / str(job)

    def has_files(self, job: int) -> bool:
        return os.access(f"{self.root}/jobs/{job}", os.F_OK)

    def log(self, job: int, attempt: str, stream: str) -> Path:
        return self.job(job) / f"{attempt}.{stream}"

    def results(self, job: int, task: str) -> Path:
        """A tar of what the task's last attempt made."""
        return self.job(job) / f"{task}.results"

    def lock(self, path: Path) -> asyncio.Lock:
        return self._locks.setdefault(path, asyncio.Lock())

    # Receiving

    @asynccontextmanager
    async def receive(self, pieces: streams.Pieces) -> AsyncIterator[Received]:
        """A synced file, which is gone afterwards unless it was moved."""
        path = self.root / "incoming" / secrets.token_hex(8)
        try:
            with self.room(), open(path, "xb", opener=_private) as file:
                digest = await streams.write(pieces, self.sparing(file.write))
            await asyncio.to_thread(sync, path)
            yield Received(path, digest)
        finally:
            path.unlink(missing_ok=True)

    async def keep_results(self, received: Received, job: int, task: str, owner: User) -> None:
        """The move comes before any wait, so a check that the attempt is open still holds for it."""
        target = self.results(job, task)
        self._make_folder(job)
        give(received.path, owner)
        received.path.replace(target)
        await asyncio.to_thread(sync, target.parent, target.parent.parent)

    async def write_log(
        self, job: int, attempt: str, stream: str, owner: User, offset: int, pieces: streams.Pieces
    ) -> str:
        """The log becomes its first `offset` bytes and these. Returns their digest."""
        path = self.log(job, attempt, stream)
        async with self.lock(path):
            with self.room():
                folders = () if path.exists() else (path.parent, path.parent.parent)
                self._make_folder(job)
                with open(_private(path, os.O_WRONLY | os.O_CREAT), "wb") as file:
                    give(path, owner)
                    file.seek(offset)
                    # No log takes more than it leaves free, so a runaway holds up only its own task.
                    digest = await streams.write(pieces, self.sparing(file.write, file.tell))
                    file.truncate()
                await asyncio.to_thread(sync, path, *folders)
        for follower in self._followers.get(job, ()):
            follower(path)
        return digest

    def create(self, path: Path, owner: User) -> None:
        """An empty file in a job's folder, unless it is there, for a courier to write."""
        os.close(_private(path, os.O_WRONLY | os.O_CREAT))
        give(path, owner)

    def sparing(
        self, write: Callable[[bytes], object], more: Callable[[], int] = int
    ) -> Callable[[bytes], None]:
        def write_if_room(piece: bytes) -> None:
            if shutil.disk_usage(self.root).free - len(piece) < self._reserve + more():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            write(piece)

        return write_if_room

    @contextmanager
    def room(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self.short_of_room.set()
            raise NoRoom(
                f"the head's disk has no room, with its spool_reserve of {format_size(self._reserve)}"
            ) from None

    @contextmanager
    def following(self, job: int, follower: Callable[[Path], None]) -> Iterator[None]:
        self._followers[job].append(follower)
        try:
            yield
        finally:
            self._followers[job].remove(follower)
            if not self._followers[job]:
                del self._followers[job]

    def _make_folder(self, job: int) -> None:
        self.job(job).mkdir(mode=0o711, exist_ok=True)

    # Snapshots of inputs

    def upload_folder(self, owner: User, token: str) -> Path:
        return self.root / "uploads" / f"{owner.uid}-{token}"

    def keep_upload(self, received: Received, owner: User, token: str) -> None:
        folder, shared = (
            self.upload_folder(owner, token),
            self.root / "bundles" / f"{owner.uid}-{received.digest}",
        )
        folder.mkdir(mode=0o711, exist_ok=True)
        if not shared.exists():
            os.link(received.path, shared)
        with suppress(FileExistsError):
            os.link(shared, folder / received.digest)

    async def open_job(self, job: int, uploads: Path | None) -> None:
        # A submission that was never acknowledged may have had this id.
        if self.has_files(job):
            self.drop_job(job)
        if uploads:
            uploads.rename(self.job(job))
            await asyncio.to_thread(sync, self.job(job), self.job(job).parent)

    # Clearing away. All but `drop_unshared` take long enough to want a thread.

    def keep_only_logs(self, job: int) -> None:
        for path in self.job(job).glob("*"):
            if path.suffix[1:] not in STREAMS:
                path.unlink(missing_ok=True)

    def large_logs(self) -> list[tuple[int, Path]]:
        """Each with its job."""
        found = []
        for path in self.root.glob("jobs/*/*.std*"):
            with suppress(FileNotFoundError):
                found += [(int(path.parent.name), path)] * (path.stat().st_size > LARGE_LOG)
        return found

    def drop_log(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with suppress(OSError), open(path, "xb", opener=_private) as file:
            file.write(b"[muster: this log was dropped, as the head's disk was full]\n")

    def drop_job(self, job: int) -> None:
        shutil.rmtree(self.job(job), ignore_errors=True)

    def drop_abandoned(self) -> None:
        for folder in (self.root / "uploads").iterdir():
            with suppress(FileNotFoundError):
                if time.time() - folder.stat().st_mtime > ABANDONED_AFTER:
                    shutil.rmtree(folder)

    def drop_unshared(self) -> None:
        for bundle in (self.root / "bundles").iterdir():
            if bundle.stat().st_nlink == 1:
                bundle.unlink()


def give(path: Path, owner: User) -> None:
    if owner.uid != os.geteuid():
        os.chown(path, owner.uid, -1)


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)
