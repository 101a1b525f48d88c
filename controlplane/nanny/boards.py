"""How the nanny and a keeper talk: through small files, so that either can be gone for a while.

A board is written in place, in space that it was given at the start, so a full disk does not silence it.
"""

import os
import time
import zlib
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from controlplane.model.orders import Control, Order, Progress
from controlplane.model.records import Ending

BLANK = b"\n" * 4096
GLANCE = 256  # holds most notices
MAX_BOARD = 16 * 2**20
# Under the nanny's state folder.
LEASE, ATTEMPTS = "lease", "attempts"
RUN_MARK = "MUSTER_RUN"

Value = TypeVar("Value")


def boottime() -> float:
    """The clock of leases: it is never set, and it counts the time that a machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Board(Generic[Value]):
    def __init__(self, path: str | Path, kind: type[Value], flags: int) -> None:
        self.descriptor = os.open(path, flags, 0o600)
        self._kind = kind

    def write(self, value: Value | None) -> None:
        text = msgspec.json.encode(value)
        os.pwrite(self.descriptor, b"%08x%s\n" % (zlib.crc32(text), text), 0)

    def read(self) -> Value | None:
        """None if it is blank, or caught in mid-write."""
        line, whole, _ = os.pread(self.descriptor, GLANCE, 0).partition(b"\n")
        if not whole:
            size = min(os.fstat(self.descriptor).st_size, MAX_BOARD)
            line = os.pread(self.descriptor, size, 0).partition(b"\n")[0]
        try:
            return (
                msgspec.json.decode(line[8:], type=self._kind)
                if line[:8] == b"%08x" % zlib.crc32(line[8:])
                else None
            )
        except msgspec.DecodeError:
            return None

    def close(self) -> None:
        os.close(self.descriptor)


class Brief(Struct):
    """What a keeper is handed."""

    order: Order
    home: str
    nice: int
    cpus: tuple[int, ...]  # to stay on; none: any


class Steering(Struct, omit_defaults=True):
    """From the nanny."""

    control: Control
    answered: int = 0  # the latest capture that it has dealt with
    refusal: str = ""  # why the head did not store that one


class Status(Struct, omit_defaults=True):
    """From the keeper, which runs as the user: the nanny believes it only about that user's own task."""

    began: bool = False
    progress: Progress = Progress()
    captured: int = 0  # checkpoints so far
    ending: Ending | None = None
    ended_at: float = 0.0  # boottime
    keep: bool = False  # its directory holds files that do not travel


class Folder:
    """An attempt's directory. It is the nanny's, so the user can fill these entries but not swap them."""

    def __init__(self, path: str) -> None:
        # What every task touches is named by plain text: pathlib costs more than the system calls do.
        self.path = path
        self.record = f"{path}/record"  # the nanny's alone
        self.steering, self.status = f"{path}/steering", f"{path}/status"
        self.stdout, self.stderr = f"{path}/stdout", f"{path}/stderr"
        self.work = f"{path}/work"  # where the task runs

    @property
    def own(self) -> Path:
        """For the rest. The nanny reads here only through processes of the user's."""
        return Path(self.path, "own")

    def bundle(self, number: int) -> Path:
        return self.own / f"input-{number}"

    @property
    def upstream(self) -> Path:
        return self.own / "upstream"

    @property
    def resume(self) -> Path:
        return self.own / "resume"

    @property
    def capture(self) -> tuple[Path, Path]:
        """The manifest, and the new chunks."""
        return self.own / "manifest", self.own / "chunks"

    @property
    def outputs(self) -> Path:
        return self.own / "outputs"
