"""The checkpoints that the head holds: for each task, a few manifests and the chunks that they share.

A generation exists once its manifest does, and the manifest is written last, so each is whole.
"""

import asyncio
import hashlib
import shutil
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import msgspec

from controlplane.dispatch.spool import NoRoom, Received, Spool
from controlplane.model.checkpoints import FORMAT, MAX_MANIFEST, Manifest
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.units import format_size
from controlplane.system import streams
from controlplane.system.files import sync


class CheckpointStore:
    def __init__(
        self, spool: Spool, generations: int, budget: int, unfinished: Callable[[int], bool]
    ) -> None:
        self._spool, self._generations, self._budget = spool, generations, budget
        self._unfinished = unfinished
        self._root = spool.root / "checkpoints"
        self._root.mkdir(mode=0o700, exist_ok=True)
        self._sizes = {folder: _size(folder) for folder in self._root.glob("*/*")}
        self._changing = asyncio.Lock()

    def generations(self, job: int, task: str) -> list[int]:
        """Oldest first."""
        return _generations(self._folder(job, task))

    async def add(self, job: int, task: str, received: Received, check_current: Callable[[], object]) -> None:
        """`check_current` raises if the attempt has been replaced in the meantime."""
        folder = self._folder(job, task)
        async with self._changing:
            try:
                with self._spool.room():
                    pending = await asyncio.to_thread(self._take_in, folder, received.path)
                check_current()
                pending.rename(folder / f"{max(_generations(folder), default=0) + 1}.json")
                await asyncio.to_thread(sync, folder, folder.parent, self._root)
            finally:
                await asyncio.to_thread(self._trim, folder, self._generations)

    def discard_from(self, job: int, task: str, generation: int) -> None:
        """Their chunks go when the next one comes."""
        for later in self.generations(job, task):
            if later >= generation:
                (self._folder(job, task) / f"{later}.json").unlink(missing_ok=True)

    async def read(self, job: int, task: str, generation: int) -> AsyncIterator[bytes]:
        folder = self._folder(job, task)
        manifest = _manifest(folder, generation)
        yield msgspec.json.encode(manifest) + b"\n"
        for chunk in manifest.chunks:
            async for piece in streams.read(folder / chunk.digest):
                yield piece

    async def drop(self, job: int, task: str | None = None) -> None:
        gone = self._folder(job, task) if task else self._root / str(job)
        if gone.exists():
            async with self._changing:
                self._sizes = {
                    folder: size for folder, size in self._sizes.items() if not folder.is_relative_to(gone)
                }
                await asyncio.to_thread(shutil.rmtree, gone, ignore_errors=True)

    def _folder(self, job: int, task: str) -> Path:
        return self._root / str(job) / task

    def _take_in(self, folder: Path, sent: Path) -> Path:
        with sent.open("rb") as source:
            try:
                manifest = msgspec.json.decode(source.readline(MAX_MANIFEST), type=Manifest)
            except msgspec.DecodeError as error:
                raise BadInput(f"its manifest cannot be read: {error}") from None
            if manifest.format != FORMAT:
                raise BadInput(f"it has format {manifest.format}, and the head knows {FORMAT}")
            folder.mkdir(parents=True, exist_ok=True)
            self._make_room(folder, manifest)
            for chunk in manifest.enclosed:
                piece = source.read(chunk.size)
                if hashlib.sha256(piece).hexdigest() != chunk.digest:
                    raise BadInput("it arrived damaged")
                self._write(folder / "chunk", piece).replace(folder / chunk.digest)
        if not all((folder / chunk.digest).exists() for chunk in manifest.chunks):
            raise MusterError("it builds on a generation that the head no longer has")
        pending = self._write(folder / "manifest", msgspec.json.encode(Manifest(FORMAT, manifest.files)))
        sync(folder)
        return pending

    def _write(self, path: Path, content: bytes) -> Path:
        self._spool.sparing(path.write_bytes)(content)
        sync(path)
        return path

    def _make_room(self, folder: Path, manifest: Manifest) -> None:
        """Those of jobs that are over give way, and then older generations, the largest first."""
        new = sum(chunk.size for chunk in set(manifest.enclosed))
        wanted = {other: self._unfinished(int(other.parent.name)) for other in self._sizes}
        for other in sorted(wanted, key=lambda other: (wanted[other], -self._sizes[other])):
            if sum(self._sizes.values()) + new <= self._budget:
                return
            self._trim(other, 1 if wanted[other] else 0)
        others = sum(size for other, size in self._sizes.items() if other != folder)
        if others + sum(chunk.size for chunk in set(manifest.chunks)) > self._budget:
            raise NoRoom(f"it does not fit in the head's checkpoint_budget of {format_size(self._budget)}")

    def _trim(self, folder: Path, keep: int) -> None:
        generations = _generations(folder)[::-1][:keep]
        wanted = {f"{generation}.json" for generation in generations}
        wanted |= {
            chunk.digest for generation in generations for chunk in _manifest(folder, generation).chunks
        }
        # Manifests first, so that none is ever without its chunks.
        for path in sorted(folder.glob("*"), key=lambda path: path.suffix != ".json"):
            if path.name not in wanted:
                path.unlink(missing_ok=True)
        self._sizes[folder] = _size(folder)
        if keep > 1 and sum(self._sizes.values()) > self._budget:
            self._trim(folder, 1)


def _generations(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob("*.json"))


def _manifest(folder: Path, generation: int) -> Manifest:
    return msgspec.json.decode((folder / f"{generation}.json").read_bytes(), type=Manifest)


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*"))
