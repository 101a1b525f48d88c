"""An attempt's directory as the nanny holds it: open, so that it is cheap to look at and to use again."""

import os
import stat
import time
from contextlib import ExitStack, closing
from functools import partial

from msgspec import Struct

from controlplane.model.epochs import Sighting
from controlplane.model.orders import Control
from controlplane.nanny.boards import BLANK, Board, Folder, Status, Steering
from controlplane.system.accounts import Account

FORMAT = 1
BOARDS, LOGS, PRIVATE = ("record", "steering", "status"), ("stdout", "stderr"), ("work", "own")
# The coarsest step of a file system's clock, in nanoseconds.
CLOCK_STEP = 10**9


class Record(Struct):
    """What the next nanny needs to adopt an attempt. Written before the keeper is told anything."""

    format: int
    boot: str
    account: Account
    keeper: int
    keeper_started: int | None
    restartable: bool
    kill_grace: float
    cpus: tuple[int, ...]
    memory: int
    oom_kills: int
    sighting: Sighting | None = None


def make(folder: Folder, account: Account) -> None:
    os.mkdir(folder.path, 0o711)
    for private in (folder.work, folder.own):
        os.mkdir(private, 0o700)
        account.give(private)
    for name in BOARDS + LOGS:
        with open(path := f"{folder.path}/{name}", "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(BLANK if name in BOARDS else b"")
        if path != folder.record:
            account.give(path)


class Directory:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._pristine: list[int] = []  # the entries' ctimes, when they were last found as new
        with ExitStack() as opened:
            self._descriptor = os.open(folder.path, os.O_PATH)
            opened.callback(os.close, self._descriptor)
            self.record = opened.enter_context(closing(Board(folder.record, Record, os.O_RDWR)))
            self.steering = opened.enter_context(closing(Board(folder.steering, Steering, os.O_RDWR)))
            self.status = opened.enter_context(closing(Board(folder.status, Status, os.O_RDWR)))
            self.close = opened.pop_all().close

    def move(self, folder: Folder) -> None:
        os.rename(self.folder.path, folder.path)
        self.folder = folder

    def reset(self, control: Control) -> None:
        self.record.write(None)
        self.steering.write(Steering(control))
        self.status.write(None)

    def entry(self, name: str) -> os.stat_result:
        return os.stat(name, dir_fd=self._descriptor, follow_symlinks=False)

    def as_new(self) -> bool:
        """Whether its task has left no trace."""
        entries = {name: self.entry(name) for name in LOGS + PRIVATE}
        changed = [entry.st_ctime_ns for entry in entries.values()]
        if changed == self._pristine:
            return True
        # Within one step of the clock, a second change would not show in the times.
        settled = time.time_ns() - max(changed) > CLOCK_STEP
        if not all(self._bare(name, entry) for name, entry in entries.items()):
            return False
        if settled:
            self._pristine = changed
        return True

    def _bare(self, name: str, entry: os.stat_result) -> bool:
        if name in LOGS:
            return entry.st_mode == stat.S_IFREG | 0o600 and not entry.st_size
        path = f"{self.folder.path}/{name}"
        return (
            entry.st_mode == stat.S_IFDIR | 0o700
            and not os.listdir(path)
            and os.listxattr(path) == os.listxattr(self.folder.path)
        )
