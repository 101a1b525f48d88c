"""What is mounted. It is read from the kernel's table, so no server that hangs is asked."""

from pathlib import Path
from typing import NamedTuple


class Mounted(NamedTuple):
    device: str
    folder: str  # of that device's file system


def mount_points() -> dict[str, Mounted]:
    """The topmost at each path."""
    rows = (line.split(" ") for line in Path("/proc/self/mountinfo").read_text(errors="replace").split("\n"))
    return {row[4]: Mounted(row[2], row[3]) for row in rows if len(row) > 4}
