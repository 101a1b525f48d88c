"""Writing one backup's files."""

import gzip
import hashlib
import io
import os
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from controlplane.backup.shelf import Large

LARGE_FROM = PIECE = 2**20


class Archive:
    def __init__(self, tar: tarfile.TarFile, shared: Path, earlier: Mapping[str, Large]) -> None:
        self._tar, self._shared, self._earlier = tar, shared, earlier
        self.large: dict[str, Large] = {}

    def add_tree(self, folder: Path, name: str) -> None:
        """Whatever is deleted meanwhile is left out."""
        try:
            paths = sorted(folder.iterdir())
        except FileNotFoundError:
            return
        self.add(folder.resolve(), name)
        for path in paths:
            is_tree = path.is_dir() and not path.is_symlink()
            (self.add_tree if is_tree else self.add)(path, f"{name}/{path.name}")

    def add(self, path: Path, name: str) -> None:
        if path.is_symlink() or not path.is_file():
            if os.path.lexists(path) and (member := self._tar.gettarinfo(path, name)):
                self._tar.addfile(member)
            return
        try:
            file = path.open("rb")
        except FileNotFoundError:
            return
        with file:
            member = self._tar.gettarinfo(arcname=name, fileobj=file)
            if member.size >= LARGE_FROM:
                self.large[name], content = self._share(file, name), b""
            else:
                content = file.read(member.size)
            member.size, member.mtime = len(content), int(member.mtime)
            self._tar.addfile(member, io.BytesIO(content))

    def _share(self, file: BinaryIO, name: str) -> Large:
        status, known = os.fstat(file.fileno()), self._earlier.get(name)
        same = known and known == Large(known.digest, status.st_size, status.st_mtime_ns, status.st_ino)
        if known and same and (self._shared / known.digest).exists():
            return known
        digest, size, draft = hashlib.sha256(), 0, self._shared / "draft"
        with draft.open("wb") as copy:
            # A log may grow for ever.
            while piece := file.read(min(PIECE, status.st_size - size)):
                digest.update(piece)
                size += copy.write(piece)
            copy.flush()
            os.fsync(copy)
        draft.replace(self._shared / digest.hexdigest())
        return Large(digest.hexdigest(), size, status.st_mtime_ns, status.st_ino)


@contextmanager
def writing(path: Path, shared: Path, earlier: Mapping[str, Large]) -> Iterator[Archive]:
    with gzip.open(path, "xb", compresslevel=1) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
        yield Archive(tar, shared, earlier)
