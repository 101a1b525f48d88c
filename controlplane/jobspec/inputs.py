"""Finds the files that an input names: a path, a glob, `catalog:NAME` or `catalog:?QUERY`."""

import glob
import os
import stat
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from pathlib import Path, PurePosixPath

from controlplane.jobspec.paths import absolute
from controlplane.jobspec.reading import Context, Given, Misread, sendable
from controlplane.model.catalog import Entry, parse_query
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Input

MAX_MATCHES = 500_000
_MISTYPED = {
    "$MUSTER_": "to give each task its own file, name them all with a glob and set files_per_task",
    "$": "no variable is expanded here, so write the path out, or start it with ~",
    "\\": "write / between folders",
    ", ": "in a job file, put several in brackets, as in [a.dat, b.dat]",
}


def find_inputs(text: str, folder: Path, context: Context) -> list[Input]:
    if text.startswith("catalog:?"):
        return [
            entry.as_input(os.path.exists) for entry in query_catalog(text.removeprefix("catalog:?"), context)
        ]
    if text.startswith("catalog:"):
        if not (entry := context.entry(name := text.removeprefix("catalog:"))):
            raise BadInput(f"the catalog has no entry {name!r}; `muster catalog find` lists what it has")
        return [entry.as_input(os.path.exists)]
    return [local_input(path) for path in matches(text, folder)]


def query_catalog(query: str, context: Context) -> list[Entry]:
    if not parse_query(query):
        raise BadInput("the catalog query is empty; give a condition such as year=2025")
    if not (entries := context.find(query)):
        raise BadInput(f"no catalog entry matches {query!r}; try the query with `muster catalog find`")
    return entries


def matches(text: str, folder: Path) -> list[Path]:
    """A file that has exactly this name wins over the name read as a glob."""
    path = absolute(folder, text)
    if os.path.lexists(path) or glob.escape(text) == text:
        return [path]
    pattern = os.path.expanduser(text)  # noqa: PTH111
    names = list(islice(glob.iglob(pattern, root_dir=folder, recursive=True), MAX_MATCHES + 1))  # noqa: PTH207
    if not names:
        raise BadInput(f"no file matches the input {path}; correct the pattern")
    if len(names) > MAX_MATCHES:
        raise BadInput(f"more than {MAX_MATCHES} files match {path}; submit them as several jobs")
    return [absolute(folder, f"./{name}" if name.startswith("~") else name) for name in sorted(names)]


def local_input(path: Path, name: str | None = None) -> Input:
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        raise BadInput(f"the input {path} does not exist; {remedy_for_missing(path)}") from None
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise BadInput(f"the input {path} is not a file or a folder; save its contents to a file")
    if not os.access(path, os.R_OK | (os.X_OK if stat.S_ISDIR(mode) else 0)):
        raise BadInput(f"the input {path} cannot be read; check its permissions")
    if not path.name:
        raise BadInput("the root folder cannot be an input; name the files that the task needs")
    return Input(name or path.name, sendable(str(path)))


def remedy_for_missing(path: Path, otherwise: str = "check the path") -> str:
    if path.is_symlink():
        return f"it is a link to {path.readlink()}, which is missing"
    siblings = islice(glob.iglob("*", root_dir=path.parent), 2000)  # noqa: PTH207
    close = get_close_matches(path.name, list(siblings), n=1, cutoff=0.8)
    if close:
        return f"did you mean {close[0]}?"
    return next((remedy for sign, remedy in _MISTYPED.items() if sign in str(path)), otherwise)


def check_together(inputs: list[Given], in_place: bool) -> None:
    """Whether one task can have all of these."""
    if in_place:
        for item, place in inputs:
            if item.path is None:
                raise Misread(
                    place, f"only nodes hold {item.name}, so it must be staged; do not run in place"
                )
        return
    named: dict[str, Input] = {}
    for item, place in sorted(inputs, key=lambda given: given.value.name.count("/")):
        for name in _with_folders(item.name):
            if name in named:
                both = f"{_origin(named[name])} and {_origin(item)}"
                raise Misread(
                    place, f"{both} would both be {name} in the task; rename one, or name its folder"
                )
        named[item.name] = item


def _with_folders(name: str) -> Iterable[str]:
    return [name, *map(str, PurePosixPath(name).parents[:-1])] if "/" in name else [name]


def _origin(item: Input) -> str:
    return item.path or f"{item.copies[0].node}:{item.copies[0].path}"
