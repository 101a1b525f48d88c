"""A checkpoint as it travels and is stored: a manifest on one line of JSON, then the bytes of some chunks."""

from typing import Annotated

from msgspec import Meta, Struct

FORMAT = 1
CHUNK = 4 * 2**20
MAX_MANIFEST = 64 * 2**20


class Chunk(Struct, frozen=True, array_like=True):
    digest: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    size: Annotated[int, Meta(ge=1, le=CHUNK)]


class SavedFile(Struct, frozen=True, omit_defaults=True):
    path: str  # percent-encoded, since a file's name need not be text
    mode: int
    mtime_ns: int
    chunks: tuple[Chunk, ...] = ()
    link: str | None = None  # its target, if it is a symbolic link


class Manifest(Struct, frozen=True):
    format: int
    files: tuple[SavedFile, ...]
    enclosed: tuple[Chunk, ...] = ()  # those whose bytes follow, in this order

    @property
    def chunks(self) -> list[Chunk]:
        return [chunk for file in self.files for chunk in file.chunks]
