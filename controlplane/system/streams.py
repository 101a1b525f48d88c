"""Large files in bounded pieces, with the disk and the hashing kept off the event loop."""

import asyncio
import hashlib
import os
import socket
import subprocess
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import closing
from pathlib import Path

from controlplane.model.errors import MusterError
from controlplane.system.files import complaint
from controlplane.system.helpers import when_exited

PIECE = 2**20
Pieces = AsyncIterable[bytes]


class SourceFailed(MusterError):
    pass


async def read(path: Path, offset: int = 0, end: int | None = None) -> AsyncIterator[bytes]:
    """Up to `end`, or to its size when it was opened."""
    with path.open("rb", buffering=0) as file:
        end = os.fstat(file.fileno()).st_size if end is None else end
        while offset < end and (
            piece := await asyncio.to_thread(os.pread, file.fileno(), min(PIECE, end - offset), offset)
        ):
            offset += len(piece)
            yield piece


async def write(pieces: Pieces, sink: Callable[[bytes], object]) -> str:
    """Returns their SHA-256. The next piece is received while the last is written."""
    digest = hashlib.sha256()

    def consume(held: list[bytes]) -> None:
        for piece in held:
            digest.update(piece)
            sink(piece)

    loop = asyncio.get_running_loop()
    writing: asyncio.Future[None] | None = None
    held, size = [], 0
    try:
        async for piece in pieces:
            held.append(piece)
            size += len(piece)
            if size >= PIECE:
                if writing:
                    await asyncio.shield(writing)
                writing = loop.run_in_executor(None, consume, held)
                held, size = [], 0
    finally:
        # The caller closes the sink next.
        if writing:
            await asyncio.shield(writing)
    await asyncio.to_thread(consume, held)
    return digest.hexdigest()


async def output_of(command: Sequence[str], cwd: Path) -> AsyncIterator[bytes]:
    """Raises at the end if the command failed, so that a receiver never takes a part for the whole."""
    ours, theirs = socket.socketpair()
    with ours, theirs, os.fdopen(os.memfd_create("stderr"), "w+b") as errors:
        # Not through the event loop, whose fork copies the whole daemon.
        process = subprocess.Popen(
            command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=theirs.fileno(), stderr=errors
        )
        theirs.close()
        exited = when_exited(process.pid)
        exited.add_done_callback(lambda _: process.poll())
        try:
            reader, writer = await asyncio.open_unix_connection(sock=ours, limit=PIECE)
            with closing(writer):
                while piece := await reader.read(PIECE):
                    yield piece
            await asyncio.shield(exited)
            if process.wait():
                raise SourceFailed(complaint(os.pread(errors.fileno(), PIECE, 0)))
        finally:
            process.kill()
