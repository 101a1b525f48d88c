"""What goes from a running task to the head: progress, logs, checkpoints, and at last its results."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from controlplane.model.errors import MusterError
from controlplane.model.messages import News, Progressed, Saved
from controlplane.model.orders import Progress
from controlplane.nanny.handle import Handle
from controlplane.nanny.transfers import Transfers
from controlplane.system import streams
from controlplane.system.daemon import background

EVERY = 0.25
PACK_RESULTS = (
    *("tar", "--create", "--format=pax", "--sparse", "--blocking-factor=128", "--no-recursion"),
    *("--null", "--verbatim-files-from", "--no-unquote", "--files-from=../own/outputs"),
)


class Relay:
    def __init__(
        self, attempt: str, keeper: Handle, transfers: Transfers, tell: Callable[[News], None]
    ) -> None:
        self._attempt, self._keeper, self._transfers, self._tell = attempt, keeper, transfers, tell
        self._folder, self._base = keeper.directory.folder, f"/attempts/{attempt}"
        self._shipped = {"stdout": 0, "stderr": 0}
        self.progress = Progress()

    async def until(self, keeper_done: Awaitable[object]) -> None:
        relays: list[asyncio.Task[None]] = []

        def begin() -> None:
            relays.extend(
                map(background, (self._relay_status(), self._relay_logs(), self._relay_checkpoints()))
            )

        # Most tasks of a large array are over before there is anything to relay.
        timer = asyncio.get_running_loop().call_later(EVERY / 2, begin)
        try:
            await keeper_done
        finally:
            timer.cancel()
            for relay in relays:
                relay.cancel()

    def start_over(self) -> None:
        """What is on its way meanwhile is counted in the old tally."""
        self._shipped = dict.fromkeys(self._shipped, 0)

    def unshipped(self) -> dict[str, int]:
        sizes = {stream: self._keeper.directory.entry(stream).st_size for stream in self._shipped}
        return {stream: size for stream, size in sizes.items() if size > self._shipped[stream]}

    async def finish(self, has_files: bool) -> None:
        await self._ship_logs()
        if has_files:
            command = self._keeper.record.account.command(*PACK_RESULTS)
            await self._transfers.upload(
                f"{self._base}/results", partial(streams.output_of, command, Path(self._folder.work))
            )

    async def _relay_status(self) -> None:
        while True:
            self._keeper.keep_awake()
            status = self._keeper.status()
            if status.began and not status.ending and status.progress != self.progress:
                self.progress = status.progress
                self._tell(Progressed(self._attempt, self.progress))
            await asyncio.sleep(EVERY)

    async def _relay_logs(self) -> None:
        # `finish` meets the same trouble, and reports it.
        with suppress(MusterError, OSError):
            while True:
                await self._ship_logs()
                await asyncio.sleep(EVERY)

    async def _relay_checkpoints(self) -> None:
        steering = self._keeper.steering
        while True:
            if (captured := self._keeper.status().captured) > steering.answered:
                try:
                    await self._send_checkpoint()
                    steering.refusal = ""
                except MusterError as error:
                    steering.refusal = str(error)[:500]
                steering.answered = captured
                self._keeper.post()
            await asyncio.sleep(EVERY)

    async def _send_checkpoint(self) -> None:
        # A task in place leaves its checkpoint where it is.
        if not os.path.lexists(self._folder.capture[0]):
            self._tell(Saved(self._attempt))
            return
        command = self._keeper.record.account.command("cat", *(path.name for path in self._folder.capture))
        source = partial(streams.output_of, command, self._folder.own)
        await self._transfers.upload(f"{self._base}/checkpoint", source, patient=False)

    async def _ship_logs(self) -> None:
        shipped = self._shipped
        for stream, size in self.unshipped().items():
            offset = shipped[stream]
            rest = partial(streams.read, Path(self._folder.path, stream), offset, size)
            await self._transfers.upload(f"{self._base}/logs/{stream}?offset={offset}", rest)
            shipped[stream] = size
