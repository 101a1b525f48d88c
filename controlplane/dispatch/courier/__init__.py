"""The courier: a process on the head that runs as a job's owner, and alone touches that user's folders."""

from pathlib import PurePosixPath

from msgspec import Struct

MAX_NAME = 255


class Pick(Struct, array_like=True):
    """What matches goes where `cp -r MATCH TO` would put it."""

    pattern: str
    to: str


class Deliver(Struct, tag=True):
    """The paths that are not absolute are in the spool."""

    name: str  # of this delivery. An attempt that was given up and went on has two
    label: str  # for a file whose name is taken
    umask: int
    journal: str
    anchors: tuple[str, ...]
    results: str | None
    to: str
    picks: list[Pick]  # with none, all the results go to `to`
    logs: dict[str, str]  # each with its destination
    provisional: bool = False  # the attempt failed, so a later one's files may take these names
    earlier: list[str] = []  # the journals of such deliveries for this task


class Combine(Struct, tag=True):
    """One bundle from the results of the tasks that a step comes after."""

    results: dict[str, str]  # by task
    target: str


class Receipt(Struct):
    notes: list[str] = []
    failure: str | None = None


def labelled(name: str, label: str) -> str:
    """`out.txt` becomes `out.LABEL.txt`, so that `out*` and `*.txt` still find it."""
    path = PurePosixPath(name)
    stem, dot, ending = path.name[1:].partition(".")
    stem = path.name[0] + stem
    while len(f"{stem}.{label}{dot}{ending}".encode(errors="surrogateescape")) > MAX_NAME:
        stem, ending = (stem[:-1], ending) if len(stem) > len(ending) else (stem, ending[1:])
    return str(path.with_name(f"{stem}.{label}{dot}{ending}"))
