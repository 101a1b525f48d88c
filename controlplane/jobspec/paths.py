"""Paths as a submitter names them, and whether results can be written there."""

import os
from pathlib import Path, PurePosixPath

from controlplane.jobspec.reading import sendable
from controlplane.model.errors import BadInput


def absolute(folder: Path, text: str) -> Path:
    """Links keep their names, except where `..` leads out of one."""
    if not text:
        raise BadInput("a path is empty; give one")
    path = folder / os.path.expanduser(sendable(text))  # noqa: PTH111 (pathlib's fails on `~draft`)
    if ".." in path.parts:
        last = len(path.parts) - path.parts[::-1].index("..")
        path = Path(os.path.realpath(Path(*path.parts[:last])), *path.parts[last:])
    sendable(str(path))
    return path


def inside_task(pattern: str) -> str:
    path = PurePosixPath(pattern)
    if path.is_absolute() or ".." in path.parts:
        raise BadInput(f"{pattern!r} is outside the task's directory; give a path relative to it, without ..")
    if not path.parts:
        raise BadInput(f"{pattern!r} names no file; give a name or a glob such as '*.log'")
    return str(path)


def check_writable(folder: Path, remedy: str = "choose another destination") -> None:
    """The folder need not exist yet, if it could be made."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    culprit = "it" if nearest == folder else nearest
    if not nearest.is_dir():
        raise BadInput(f"results cannot go to {folder}, as {culprit} is not a folder; {remedy}")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInput(f"results cannot go to {folder}, as {culprit} cannot be written; {remedy}")
