"""Each attempt is followed by a coroutine of its own. These let them all ask at once, in one question."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Answer = TypeVar("Answer")
QUICKEST = 0.1


class Pace:
    """A beat that slows down while nothing happens, so short tasks end soon and long ones cost little."""

    def __init__(self, slowest: float) -> None:
        self._slowest = self._gap = slowest
        self._beat = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    async def beat(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._gap, self._strike)
        await self._beat.wait()

    def hurry(self) -> None:
        if self._timer and self._gap > QUICKEST:
            self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(QUICKEST, self._strike)
        self._gap = min(QUICKEST, self._slowest)

    def _strike(self) -> None:
        self._gap, self._timer = min(1.5 * self._gap, self._slowest), None
        self._beat.set()
        self._beat = asyncio.Event()


class Bulk(Generic[Key, Answer]):
    """One call at a time, for all who asked before it began. They all get its answer, or its error."""

    def __init__(self, call: Callable[[list[Key]], Awaitable[Answer]]) -> None:
        self._call = call
        self._turn = asyncio.Lock()
        self._keys: list[Key] = []
        self._next: asyncio.Task[Answer] | None = None

    async def ask(self, key: Key) -> Answer:
        self._keys.append(key)
        if not self._next:
            self._next = asyncio.create_task(self._round())
            # If all who asked have left, asyncio would log its error as one that was overlooked.
            self._next.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._next)

    async def _round(self) -> Answer:
        async with self._turn:
            keys, self._keys, self._next = self._keys, [], None
            return await self._call(keys)
