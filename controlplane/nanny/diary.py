"""What a node remembers for the day when its head is restored from a backup: its epoch, and what it ran."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from controlplane.model.epochs import NO_STAMP, epoch_of, parse_attempt
from controlplane.model.errors import MusterError
from controlplane.system.files import sync

HEADING = "format 1, forgotten up to"
JOBS_KEPT = 20_000
LINES_BETWEEN_TIDYING = 50_000


class Stamp:
    def __init__(self, state: Path) -> None:
        self._path = state / "epoch"
        self.text = self._path.read_text() if self._path.exists() else NO_STAMP

    def advance(self, stamp: str) -> None:
        if epoch_of(stamp) < epoch_of(self.text):
            raise MusterError("it has been replaced by a head that was restored from a backup")
        self.text = stamp
        with suppress(OSError):  # a node with a full disk only has to testify again
            _replace(self._path, stamp)


class Diary:
    """An attempt's id on each line, written before it begins.

    It is not synced. Only a reboot can cut it short, and the head does not rely on it after one.
    """

    def __init__(self, state: Path, present: Callable[[], Collection[str]]) -> None:
        self._path, self._present = state / "diary", present
        if not self._path.exists():
            _replace(self._path, f"{HEADING} 0")
        self._file = self._path.open("ab", buffering=0)
        self._lines = self._path.read_bytes().count(b"\n") - JOBS_KEPT

    def note(self, attempt: str) -> None:
        if self._lines >= LINES_BETWEEN_TIDYING:
            self._tidy()
        # The newline comes first, and ends any line that a full disk cut short.
        line = f"\n{attempt}".encode()
        while line:
            line = line[os.write(self._file.fileno(), line) :]
        self._lines += 1

    def departed(self) -> tuple[dict[int, int], int]:
        """The highest serial of each job's attempts that are gone, and up to which serial it is forgotten."""
        latest: dict[int, int] = {}
        present = self._present()
        # Line by line: memory that it took all at once would stay with the nanny.
        with self._path.open(errors="replace") as lines:
            heading = lines.readline()
            for attempt in map(str.rstrip, lines):
                if attempt not in present and (name := parse_attempt(attempt)):
                    latest[name.job] = max(latest.get(name.job, 0), name.serial)
        # After a power cut, some file systems have zeros in place of what was appended.
        return latest, int(heading.removeprefix(HEADING).partition("\0")[0])

    def _tidy(self) -> None:
        latest, forgotten = self.departed()
        newest_first = sorted(((serial, job) for job, serial in latest.items()), reverse=True)
        forgotten = max([forgotten, *(serial for serial, _ in newest_first[JOBS_KEPT:])])
        kept = [f"{job}.any.0.{serial:x}" for serial, job in newest_first[:JOBS_KEPT]]
        _replace(self._path, "\n".join([f"{HEADING} {forgotten}", *kept, *self._present()]))
        stale, self._file, self._lines = self._file, self._path.open("ab", buffering=0), 0
        stale.close()


def _replace(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    draft.touch(0o600)
    draft.write_text(text)
    sync(draft)
    draft.replace(path)
