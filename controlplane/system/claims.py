"""One daemon to a state folder."""

import fcntl
import os
from pathlib import Path

from controlplane.model.errors import MusterError

LOCK = "lock"


def claim(state: Path) -> None:
    """Holds the folder until this process ends, and leaves the process's id there."""
    state.mkdir(mode=0o711, parents=True, exist_ok=True)
    lock = os.open(state / LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise MusterError(f"another daemon is using {state}") from None
    os.pwrite(lock, b"%-10d" % os.getpid(), 0)


def holder(state: Path) -> int | None:
    """The daemon that has claimed the folder, if one is running."""
    try:
        with (state / LOCK).open("r+b") as lock:
            os.lockf(lock.fileno(), os.F_TEST, 0)
    except FileNotFoundError:
        return None
    except (BlockingIOError, PermissionError):
        return int((state / LOCK).read_bytes() or 0) or None
    return None
