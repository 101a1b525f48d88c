"""Digests of files and folders, and folders that are made once."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec


def files_under(folder: Path) -> list[Path]:
    """In a fixed order, and without what Python leaves behind."""
    return sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def folder_digest(folder: Path) -> str:
    return value_digest({str(path.relative_to(folder)): file_digest(path) for path in files_under(folder)})


def is_executable(path: Path) -> bool:
    """The one bit of a mode that git keeps."""
    return bool(path.stat().st_mode & 0o100)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for the folder's turn. The folder is made if it is missing."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """A draft that becomes the folder if the block ends well, so that the folder is whole or absent."""
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as work:
        draft = Path(work, folder.name)
        draft.mkdir()
        yield draft
        draft.rename(folder)
