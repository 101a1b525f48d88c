"""A dispatcher that follows each open attempt with a coroutine, from staging to its ending."""

import asyncio
import logging
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import partial
from typing import Any, TypeVar

from controlplane.dispatch.base import Desk, Dispatcher
from controlplane.dispatch.portable.berth import Berth, Dropped
from controlplane.model.errors import MusterError
from controlplane.model.records import Ending
from controlplane.scheduler.work import LiveTask
from controlplane.system.daemon import background
from controlplane.system.files import trouble

log = logging.getLogger(__name__)
Result = TypeVar("Result")
TROUBLES = (Dropped, MusterError, OSError)


class Follower(Dispatcher):
    def __init__(self, name: str, desk: Desk) -> None:
        super().__init__(name, desk)
        self._work: set[asyncio.Task[None]] = set()
        self._following: dict[str, asyncio.Task[None]] = {}

    @abstractmethod
    async def follow(self, task: LiveTask) -> Ending | None:
        """Returns when nothing of the attempt runs or ever will: its ending, or None if it never began."""

    @abstractmethod
    async def clear(self, attempt: str, keep: bool) -> None:
        """Removes what is left of it."""

    def resume(self, sent_out: Iterable[str]) -> None:
        """Takes up the open attempts after a restart, and clears away after the others."""
        scheduler = self.desk.scheduler
        for task in scheduler.open.values():
            if task.job.record.dispatcher == self.name:
                self.desk.after_commit(partial(self._start_if_open, task.attempt.id))
        for attempt in set(sent_out) - scheduler.open.keys() - self.desk.deliveries.underway:
            self.spawn(self.clear(attempt, keep=False))

    def start(self, task: LiveTask) -> None:
        if task.attempt.id not in self._following:
            self._following[task.attempt.id] = self.spawn(self._see_through(task, task.attempt.id))

    def release(self, task: LiveTask, attempt: str, keep: bool) -> None:
        # It is still followed if an admin declared its node dead.
        if following := self._following.pop(attempt, None):
            following.cancel()
        self.spawn(self.clear(attempt, keep))

    async def close(self) -> None:
        for work in self._work:
            work.cancel()
        await asyncio.gather(*self._work, return_exceptions=True)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._work.add(running := background(work))
        running.add_done_callback(self._work.discard)
        return running

    def warn(self, attempt: str, warning: str) -> None:
        if (task := self.desk.scheduler.open.get(attempt)) and task.attempt.warning != warning:
            self.desk.scheduler.on_progress(task, False, warning)
            self.desk.changed()

    async def persist(self, attempt: str, action: Callable[[], Awaitable[Result]]) -> Result:
        """Tries until it works. Meanwhile the attempt's warning says what is wrong."""
        while True:
            try:
                return await action()
            except TROUBLES as error:
                self.warn(attempt, in_words(error))
                await asyncio.sleep(self.desk.settings.poll)

    async def sweep(self, berth: Berth, attempt: str, keep: bool) -> None:
        """Waits for a machine that is out of reach. A directory that cannot be removed is left."""
        while True:
            try:
                if keep:
                    await berth.keep(attempt)
                return await berth.clear(attempt)
            except Dropped:
                await asyncio.sleep(self.desk.settings.heartbeat)
            except (MusterError, OSError) as error:
                return log.warning("%s/%s is left behind: %s.", berth.root, attempt, in_words(error))

    def _start_if_open(self, attempt: str) -> None:
        if task := self.desk.scheduler.open.get(attempt):
            self.start(task)

    async def _see_through(self, task: LiveTask, attempt: str) -> None:
        desk = self.desk
        ending = await self.follow(task) if attempt in desk.scheduler.open else None
        if attempt not in desk.scheduler.open:
            return
        if ending:
            desk.ended(task, ending)
        else:
            desk.scheduler.on_withdrawn(task, desk.now().wall)
            desk.after_commit(partial(self.release, task, attempt, False))
            desk.changed()


def in_words(error: Exception) -> str:
    return trouble(error) if isinstance(error, OSError) else str(error)
