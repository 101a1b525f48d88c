"""What a reader is given, and what it gives back."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from controlplane.model.catalog import Entry
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Job
from controlplane.model.site import Site


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise BadInput("the current folder has been deleted; change to one that exists") from None


def _current_umask() -> int:
    """Not by setting it and setting it back, which other threads of a client's program would see."""
    return int(Path("/proc/self/status").read_bytes().partition(b"\nUmask:")[2].split()[0], 8)


@dataclass(frozen=True)
class Context:
    """The circumstances of a submission."""

    folder: Path = field(default_factory=_current_folder)
    env: Mapping[str, str] = field(default_factory=os.environ.copy)
    umask: int = field(default_factory=_current_umask)
    site: Site = field(default_factory=Site)
    entities: dict[str, str] = field(default_factory=dict)
    attended: bool = False  # the submitter watches the output, so no logs are delivered
    entry: Callable[[str], Entry | None] = lambda name: None
    find: Callable[[str], list[Entry]] = lambda query: []  # sorted by name


@dataclass(frozen=True)
class Reading:
    job: Job
    notices: list[str]
    dry_run: bool = False  # the file itself asks not to be run


class Typed(NamedTuple):
    """A value as its user wrote it. Only its key knows whether `007` is a number."""

    value: "str | list[Typed] | dict[str, Typed] | None"
    place: str  # `job.yml:12` or `--slots`
    folder: Path  # what a path in it is relative to


class Given(NamedTuple):
    """A value that has been read."""

    value: Any
    place: str


Options = dict[str, Typed]
Fields = dict[str, Given]


class Source(NamedTuple):
    name: str  # as typed, for messages
    path: Path
    data: bytes

    def text(self) -> str:
        try:
            return self.data.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            line = self.data.count(b"\n", 0, error.start) + 1
            raise Misread(f"{self.name}:{line}", "this is not UTF-8 text; save the file as UTF-8") from None


class Reader(NamedTuple):
    """What an entry point in the group `muster.readers` names."""

    recognises: Callable[[Source], bool]
    read: Callable[[Source, Context, Options], Reading]
    takes_entities: bool = False


class Misread(BadInput):
    """Bad input that already says where it is."""

    def __init__(self, place: str, fault: str) -> None:
        super().__init__(f"{place}: {fault}")


@contextmanager
def at(place: str) -> Iterator[None]:
    """Give a place to any complaint that has none yet."""
    try:
        yield
    except Misread:
        raise
    except BadInput as error:
        raise Misread(place, str(error)) from None
    except UnicodeEncodeError as error:
        raise Misread(place, f"this locale cannot name {error.object!a}; use one with UTF-8") from None
    except OSError as error:
        raise Misread(
            place, f"{error.filename}: {error.strerror}; check the path and its permissions"
        ) from None


def sendable(text: str) -> str:
    if "\0" in text:
        raise BadInput(f"{text[:80]!r} holds a NUL character; remove it")
    try:
        text.encode()
    except UnicodeEncodeError:
        shown = text[:200].encode(errors="backslashreplace").decode().replace("\\udc", "\\x")
        raise BadInput(
            f"'{shown}' is not UTF-8, so it cannot be sent; rename or retype it in UTF-8"
        ) from None
    return text
