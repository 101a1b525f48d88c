"""All the processes below this one. As a subreaper it inherits orphans, so not even a daemon gets away."""

import ctypes
import os
import resource
import signal
import time
from contextlib import suppress
from pathlib import Path

PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 15, 36
TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
# A process may end between two looks at it, and one that is setuid may be out of the user's reach.
GONE = (FileNotFoundError, ProcessLookupError, PermissionError)


def become_reaper() -> None:
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    # So that a user who ends their own Python processes by name does not end this one.
    prctl(PR_SET_NAME, b"muster-keeper", 0, 0, 0)
    if prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def descendants(root: int) -> list[int]:
    """Parents before their children."""
    found = [root]
    for pid in found:
        with suppress(*GONE):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with suppress(*GONE):
                    found += map(int, (thread / "children").read_bytes().split())
    return found[1:]


class Tree:
    def __init__(self) -> None:
        self.exits: dict[int, int | None] = {}  # the wait statuses of the children that somebody waits for
        self.peak_memory = 0
        self.reaped_cpu = 0.0
        self._stopped: list[int] = []
        self._bare = True

    def add(self, child: int) -> None:
        self.exits[child], self._bare = None, False

    def reap(self) -> bool:
        """Whether anything is left."""
        while not self._bare:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                self._bare = True
                break
            if not pid:
                return True
            if pid in self.exits and self.exits[pid] is None:
                self.exits[pid] = status
            self.reaped_cpu += usage.ru_utime + usage.ru_stime
            # A child's peak starts from its parent's, so up to that it says nothing.
            if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
                self.peak_memory = max(self.peak_memory, usage.ru_maxrss * 1024)
        return False

    def send(self, number: signal.Signals) -> None:
        for pid in descendants(os.getpid()):
            _send(pid, number)

    def kill(self) -> None:
        # Stopped first, so that nothing forks faster than it dies.
        self.freeze()
        self.send(signal.SIGKILL)
        self._stopped.clear()

    def freeze(self) -> None:
        """Returns when a look finds nothing new and nothing running."""
        give_up = time.monotonic() + 1
        while time.monotonic() < give_up:
            running = [
                pid for pid in descendants(os.getpid()) if _stat(pid)[:1] not in ([b"T"], [b"t"], [b"Z"], [])
            ]
            if not running:
                return
            for pid in running:
                _send(pid, signal.SIGSTOP)
            self._stopped += [pid for pid in running if pid not in self._stopped]
            time.sleep(0.001)

    def thaw(self) -> None:
        # Children first, so that no parent finds one stopped.
        while self._stopped:
            _send(self._stopped.pop(), signal.SIGCONT)

    def measure(self) -> float:
        """The CPU time so far, of the living and the dead."""
        stats = [fields for pid in descendants(os.getpid()) if (fields := _stat(pid))]
        self.peak_memory = max(self.peak_memory, sum(int(fields[21]) for fields in stats) * PAGE)
        return self.reaped_cpu + sum(int(ticks) for fields in stats for ticks in fields[11:15]) / TICKS

    def writes_to(self, paths: set[Path]) -> bool:
        """By their real paths, since a look at the files themselves could hang on a file server."""
        for pid in descendants(os.getpid()):
            with suppress(*GONE):
                for link in Path(f"/proc/{pid}/fd").iterdir():
                    # The link's own mode tells how the file was opened.
                    with suppress(OSError):
                        if link.lstat().st_mode & 0o200 and link.readlink() in paths:
                            return True
        return False


def _send(pid: int, number: signal.Signals) -> None:
    with suppress(*GONE):
        os.kill(pid, number)


def _stat(pid: int) -> list[bytes]:
    """proc_pid_stat(5), from the third field on."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except GONE:
        return []
