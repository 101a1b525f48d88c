"""A job's output, read from the spool as fast as the reader takes it."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from controlplane.dispatch.spool import STREAMS
from controlplane.head.head import Head
from controlplane.model.views import LogChunk
from controlplane.system import streams

# An empty line now and then shows whether the reader is still there.
KEEP_ALIVE = 10.0


class LogReader:
    def __init__(self, head: Head, job: int, task: str | None) -> None:
        self._head, self._job, self._task = head, job, task
        self._offsets: dict[Path, int] = {}
        self._steps = (
            {name: number for number, name in enumerate(record.steps)}
            if (record := head.store.job(job))
            else {}
        )

    async def lines(self, follow: bool, all_attempts: bool) -> AsyncIterator[bytes]:
        """LogChunks, one a line."""
        grown: set[Path] = set()
        with self._head.watching(self._job) as news:

            def notice(path: Path) -> None:
                grown.add(path)
                news.set()

            with self._head.spool.following(self._job, notice):
                paths = await asyncio.to_thread(self._existing, all_attempts)
                while True:
                    # Asked first: once it is over, every log is complete.
                    record = self._head.store.job(self._job)
                    over = not follow or not record or record.state.final
                    news.clear()
                    paths = self._in_order({*paths, *grown})
                    grown.clear()
                    for path in paths:
                        async for line in self._read(path):
                            yield line
                    if over:
                        return
                    paths = []
                    try:
                        await asyncio.wait_for(news.wait(), KEEP_ALIVE)
                    except TimeoutError:
                        yield b"\n"

    def _existing(self, all_attempts: bool) -> list[Path]:
        paths = self._in_order(
            path for path in self._head.spool.job(self._job).glob("*") if path.suffix[1:] in STREAMS
        )
        latest = {_task_of(path): path.stem for path in paths}
        return [path for path in paths if all_attempts or path.stem == latest[_task_of(path)]]

    def _in_order(self, paths: Iterable[Path]) -> list[Path]:
        def place(path: Path) -> tuple[int, int, int, int]:
            _, step, index, serial, stream = path.name.split(".")
            return self._steps.get(step, 0), int(index), int(serial, 16), STREAMS.index(stream)

        return sorted((path for path in paths if self._task in (None, _task_of(path))), key=place)

    async def _read(self, path: Path) -> AsyncIterator[bytes]:
        offset = self._offsets.get(path, 0)
        with suppress(FileNotFoundError):
            async for piece in streams.read(path, offset):
                yield (
                    msgspec.json.encode(LogChunk(_task_of(path), path.stem, path.suffix[1:], offset, piece))
                    + b"\n"
                )
                self._offsets[path] = offset = offset + len(piece)


def _task_of(path: Path) -> str:
    return ".".join(path.name.split(".")[1:3])
