"""Input bundles, fetched once for all of a user's tasks on this node. Users share nothing here."""

import asyncio
import os
import shutil
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from pathlib import Path
from weakref import WeakValueDictionary

from controlplane.system.accounts import Account


class Cache:
    def __init__(self, folder: Path, limit: int) -> None:
        # Nothing here was synced, so nothing is trusted after a restart.
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        self._folder, self._limit = folder, limit
        self._sizes: OrderedDict[Path, int] = OrderedDict()  # least recently used first
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    async def link(
        self, account: Account, key: str, fetch: Callable[[Path], Awaitable[bool]], target: Path
    ) -> None:
        """Makes `target` that bundle, readable by the user, unless `fetch` finds that there is none."""
        path = self._folder / f"{account.uid}-{key}"
        async with self._locks.setdefault(path, asyncio.Lock()):
            try:
                if path not in self._sizes:
                    if not await fetch(path):
                        return
                    path.chmod(0o400)
                    account.give(path)
                    self._sizes[path] = path.stat().st_size
            finally:
                if path not in self._sizes:
                    path.unlink(missing_ok=True)
            os.link(path, target)
            self._sizes.move_to_end(path)
        self.shrink(self._limit)

    def drop(self, account: Account, key: str) -> None:
        path = self._folder / f"{account.uid}-{key}"
        if self._sizes.pop(path, None) is not None:
            path.unlink()

    def shrink(self, limit: int) -> None:
        total = sum(self._sizes.values())
        while total > limit:
            path, size = self._sizes.popitem(last=False)
            path.unlink(missing_ok=True)
            total -= size
