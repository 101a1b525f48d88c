"""Taking checkpoints from a running program, and laying one out for the next attempt."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import BinaryIO

import msgspec

from controlplane.model.checkpoints import CHUNK, FORMAT, Chunk, Manifest, SavedFile
from controlplane.model.orders import Order
from controlplane.nanny.boards import Folder
from controlplane.nanny.keeper.launch import CannotRun
from controlplane.nanny.keeper.tree import Tree
from controlplane.nanny.keeper.workdir import overlay
from controlplane.system.files import as_text, expand, from_text, matches

# A file that the program keeps open for writing may be half written, so it must lie still for longer.
SETTLE_WHILE_OPEN = 30.0
# A last chunk smaller than this is sent again with what follows it, so that a slow log makes few chunks.
SMALL_CHUNK = 64 * 2**10

Signature = frozenset[tuple[Path, int, int, int]]


class Checkpoints:
    def __init__(self, order: Order, folder: Folder, workdir: Path) -> None:
        self._order, self._folder, self._workdir = order, folder, workdir
        self._stored = self._pending = Manifest(FORMAT, ())
        self._seen: Signature = frozenset()
        self._taken: Signature = frozenset()
        self._looks: SimpleQueue[Signature] = SimpleQueue()
        self._looking = False
        self.changed_at = 0.0  # on the task's clock

    def restore(self) -> None:
        if self._folder.resume.exists():
            (laid_out := self._folder.resume.with_suffix(".unpacked")).mkdir()
            with self._folder.resume.open("rb") as source:
                self._stored = msgspec.json.decode(source.readline(), type=Manifest)
                for file in self._stored.files:
                    self._lay_out(file, source, laid_out)
            self._folder.resume.unlink()
            overlay(laid_out, self._workdir)
        self._seen = self._taken = self._signature()

    def due(self, tree: Tree, now: float) -> bool:
        """Whether the watched file has changed, and then settled."""
        if (signature := self._look()) is None:
            return False
        if signature != self._seen:
            self._seen, self.changed_at = signature, now
        still = now - self.changed_at
        if not signature or signature == self._taken or still < self._order.checkpoint_settle:
            return False
        return still >= SETTLE_WHILE_OPEN or not tree.writes_to({path for path, *_ in signature})

    def take(self) -> None:
        """With the task frozen, so that the files are of one moment."""
        if not self._order.in_place:
            manifest, chunks = self._folder.capture
            with chunks.open("wb") as sink:
                self._pending = self._cut(sink)
            manifest.write_bytes(msgspec.json.encode(self._pending) + b"\n")
        self._taken = self._seen

    def answered(self, stored: bool) -> None:
        for path in self._folder.capture:
            path.unlink(missing_ok=True)
        # After a refusal the next one goes whole, in case the head has lost what this one builds on.
        self._stored = self._pending if stored else Manifest(FORMAT, ())

    def _look(self) -> Signature | None:
        """None while a file server keeps it waiting. The keeper must stay free to freeze the task."""
        if not self._order.in_place:
            return self._signature()
        if not self._looking:
            self._looking = True
            Thread(target=lambda: self._looks.put(self._signature()), daemon=True).start()
        with suppress(Empty):
            signature, self._looking = self._looks.get(timeout=0.05), False
            return signature
        return None

    def _signature(self) -> Signature:
        try:
            watched = expand(self._workdir, matches(self._workdir, self._order.checkpoint[0]))
            return frozenset(
                ((self._workdir / name).resolve(), status.st_ino, status.st_size, status.st_mtime_ns)
                for name, status in watched.items()
            )
        except (OSError, RuntimeError):
            return frozenset()

    def _cut(self, sink: BinaryIO) -> Manifest:
        before = {file.path: file.chunks for file in self._stored.files}
        known, enclosed, files = set(self._stored.chunks), [], []
        names = [name for pattern in self._order.checkpoint for name in matches(self._workdir, pattern)]
        for name, status in sorted(expand(self._workdir, names).items()):
            path, key, chunks = self._workdir / name, as_text(name), []
            if stat.S_ISLNK(status.st_mode):
                files.append(SavedFile(key, 0, 0, link=as_text(path.readlink())))
            elif stat.S_ISREG(status.st_mode):
                for piece in _pieces(path, before.get(key, ())):
                    chunks.append(chunk := Chunk(hashlib.sha256(piece).hexdigest(), len(piece)))
                    if chunk not in known:
                        known.add(chunk)
                        enclosed.append(chunk)
                        sink.write(piece)
                files.append(SavedFile(key, stat.S_IMODE(status.st_mode), status.st_mtime_ns, tuple(chunks)))
        return Manifest(FORMAT, tuple(files), tuple(enclosed))

    def _lay_out(self, file: SavedFile, source: BinaryIO, folder: Path) -> None:
        path = folder / from_text(file.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.link is not None:
            path.symlink_to(from_text(file.link))
            return
        with path.open("wb") as sink:
            for chunk in file.chunks:
                piece = source.read(chunk.size)
                if hashlib.sha256(piece).hexdigest() != chunk.digest:
                    raise CannotRun(f"{file.path} in its checkpoint is damaged", 1)
                sink.write(piece)
        path.chmod(file.mode)
        os.utime(path, ns=(file.mtime_ns, file.mtime_ns))


def _pieces(path: Path, before: tuple[Chunk, ...]) -> Iterator[bytes]:
    """Cut where it was cut before, so that a file that grew has new chunks only at its end."""
    sizes = [chunk.size for chunk in before]
    if sizes and sizes[-1] < SMALL_CHUNK:
        sizes.pop()
    with path.open("rb") as source:
        for size in chain(sizes, repeat(CHUNK)):
            if not (piece := source.read(size)):
                return
            yield piece
