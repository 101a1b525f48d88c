"""Running programs on the head: Slurm's own, and the errands in the folder that it shares with the nodes."""

import asyncio
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from controlplane.model.errors import MusterError
from controlplane.system import streams


async def stream(command: Sequence[str], feed: streams.Pieces | None = None) -> AsyncGenerator[bytes, None]:
    """Its output. A job inherits sbatch's environment, so of the head's it gets only the way to Slurm."""
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd="/",
        env={
            name: os.environ[name]
            for name in ("PATH", "SLURM_CONF", "SLURM_CONF_SERVER")
            if name in os.environ
        },
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        limit=streams.PIECE,
        start_new_session=True,
    )
    assert process.stdin
    assert process.stdout
    assert process.stderr
    errors = asyncio.ensure_future(_beginning(process.stderr))
    try:
        if feed:
            # If it stops reading, its status will say why. uvloop calls that a RuntimeError.
            with suppress(ConnectionError, RuntimeError):
                async for piece in feed:
                    process.stdin.write(piece)
                    await process.stdin.drain()
        process.stdin.close()
        while piece := await process.stdout.read(streams.PIECE):
            yield piece
        if status := await process.wait():
            raise MusterError(
                "; ".join((await errors).splitlines()) or f"a command failed with status {status}"
            )
    finally:
        errors.cancel()
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)


async def output(command: Sequence[str], text: str = "") -> str:
    async def feed() -> AsyncGenerator[bytes, None]:
        yield text.encode()

    async with aclosing(stream(command, feed() if text else None)) as pieces:
        return b"".join([piece async for piece in pieces]).decode(errors="replace")


async def _beginning(reader: asyncio.StreamReader) -> str:
    kept = b""
    while piece := await reader.read(streams.PIECE):
        kept = (kept + piece)[:500]
    return kept.decode(errors="replace")
