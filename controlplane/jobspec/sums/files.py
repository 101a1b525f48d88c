"""A SUMS job's files: its inputs, how they are shared out among tasks, and its sandbox."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from controlplane.jobspec.inputs import local_input, matches, query_catalog
from controlplane.jobspec.keys import flag, whole
from controlplane.jobspec.paths import absolute
from controlplane.jobspec.reading import Context, Misread, Source, at
from controlplane.jobspec.sums.language import descendants, needed
from controlplane.jobspec.sums.urls import expand, local_path, split_file_url
from controlplane.jobspec.sums.xmltree import Element
from controlplane.model.catalog import Entry
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Copy, Input, Part
from controlplane.model.units import counted, format_size

DEFAULT_FILES = 100  # the schema's default for nFiles
MAX_LIST = 64 * 2**20
# Where SUMS puts the copies that it makes. Out of $SCRATCH itself, `*.root` does not match them.
FOLDER = "INPUTFILES"
NO_NAME = "no_name"  # SUMS' $FILEBASENAME for a task that has not exactly one file


class File(NamedTuple):
    input: Input
    place: str
    entry: Entry | None = None


def input_files(job: Element, context: Context, notices: list[str]) -> list[File]:
    files: list[File] = []
    for element in descendants(job, "input"):
        with at(element.place):
            files += _files_of(element, context, notices)
    distinct = list({file.input: file for file in files}.values())
    if len(distinct) < len(files):
        notices.append(
            f"the inputs name {counted(len(files) - len(distinct), 'file')} again; each is used once"
        )
    return distinct


def _files_of(element: Element, context: Context, notices: list[str]) -> list[File]:
    url = expand(needed(element, "URL"), context, {}).fixed
    limit = element.attributes.get("nFiles", str(DEFAULT_FILES))
    most = None if limit.lower() == "all" else whole(limit)
    scheme, _, rest = url.partition(":")
    if scheme.lower() == "catalog":
        if "?" not in rest:
            raise BadInput(f"{url!r} has no query; write catalog:?KEY=VALUE,...")
        if not flag(element.attributes.get("singleCopy", "true")):
            notices.append(
                f'{element.place}: despite singleCopy="false", a file with several copies runs once'
            )
        entries = query_catalog(rest.partition("?")[2], context)
        count, files = (
            len(entries),
            [File(entry.as_input(os.path.exists), element.place, entry) for entry in entries[:most]],
        )
    else:
        if scheme.lower() == "filelist":
            urls = list(_listed(absolute(context.folder, local_path(f"file:{rest}")), context))
        else:
            urls = [(match, element.place) for match in _matching(url, context)]
        count, files = len(urls), [_file(url, place, context) for url, place in urls[:most]]
    if count > len(files) and "nFiles" not in element.attributes:
        notices.append(
            f"{element.place}: only the first {DEFAULT_FILES} of {count} files are used, as that is SUMS' "
            'default for nFiles; write nFiles="all" for all of them'
        )
    return files


def _matching(url: str, context: Context) -> list[str]:
    host, path = split_file_url(url)
    return [url] if host else [str(match) for match in matches(path, context.folder)]


def _listed(path: Path, context: Context) -> Iterator[tuple[str, str]]:
    with path.open("rb") as file:
        source = Source(str(path), path, file.read(MAX_LIST + 1))
    if len(source.data) > MAX_LIST:
        raise BadInput(f"a filelist may have {format_size(MAX_LIST)}; submit {path} in pieces")
    lines = [(line.strip(), number) for number, line in enumerate(source.text().split("\n"), 1)]
    if not (lines := [(line, number) for line, number in lines if line and not line.startswith("#")]):
        raise BadInput(f"the filelist {path} names no file; put one on each line")
    for line, number in lines:
        # The lists that SUMS writes have each file's number of events after its name.
        with_events = re.fullmatch(r"(.*\S)\s+[0-9]+", line)
        name = with_events[1] if with_events and not os.path.lexists(context.folder / line) else line
        yield name, f"{path}:{number}"


def _file(url: str, place: str, context: Context) -> File:
    with at(place):
        host, path = split_file_url(url)
        if host:
            return File(Input(PurePosixPath(path).name, None, (Copy(path, host),)), place)
        return File(local_input(absolute(context.folder, path)), place)


def share_out(files: list[File], job: Element, most: int | None, notices: list[str]) -> list[list[File]]:
    """`most` overrides maxFilesPerProcess."""
    counts = {
        name: whole(job.attributes[name]) if name in job.attributes else None
        for name in ("maxFilesPerProcess", "minFilesPerProcess", "nProcesses")
    }
    most, least, wanted = (
        most or counts["maxFilesPerProcess"],
        counts["minFilesPerProcess"] or 1,
        counts["nProcesses"],
    )
    if order := job.attributes.get("inputOrder"):
        files = sorted(files, key=lambda file: _by_number_or_text(_attribute(file, "inputOrder", order)))
    groups: dict[str, list[File]] = {}
    for file in files:
        key = job.attributes.get("splitBy")
        groups.setdefault(_attribute(file, "splitBy", key) if key else "", []).append(file)

    shares: list[list[File]] = []
    for group in groups.values():
        starts = range(0, len(group), most or len(group))
        if not most:
            shares += _evenly(group, min(wanted or 1, len(group)))
        elif len(group) - starts[-1] < least:
            shares += _evenly(group, len(starts))
        else:
            shares += [group[start : start + most] for start in starts]
    if short := sum(len(share) < least for share in shares):
        notices.append(f"there are too few files to give {counted(short, 'task')} minFilesPerProcess={least}")
    if wanted and wanted != len(shares):
        notices.append(f"the inputs make {counted(len(shares), 'task')}, not nProcesses={wanted}")
    return shares


def _evenly(files: list[File], tasks: int) -> list[list[File]]:
    edges = (-(-len(files) * number // tasks) for number in range(tasks + 1))
    return [files[start:end] for start, end in pairwise(edges)]


def _attribute(file: File, purpose: str, key: str) -> str:
    if not file.entry or (value := file.entry.value(key.lower())) is None:
        fault = f"{purpose} needs the {key} of {file.input.name}, which is not in the catalog; add it there"
        raise Misread(file.place, fault)
    return value


def _by_number_or_text(value: str) -> tuple[bool, float, str]:
    is_number = re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)?", value)
    return not is_number, float(value) if is_number else 0, value


def as_part(share: Iterable[File]) -> Part:
    inputs: dict[str, Input] = {}
    for number, file in enumerate(share):
        name = file.input.name
        name = f"{FOLDER}/{name}" if f"{FOLDER}/{name}" not in inputs else f"{FOLDER}/copy.{number}/{name}"
        inputs[name] = replace(file.input, name=name)
    base = PurePosixPath(next(iter(inputs))).name.partition(".")[0] if len(inputs) == 1 else NO_NAME
    return Part(tuple(inputs.values()), {"FILEBASENAME": base, "INPUTFILECOUNT": str(len(inputs))})


def sandbox(job: Element, context: Context) -> dict[Input, str]:
    """A file is in $SCRATCH under its last name, and also under the relative path that was written for it."""
    found: dict[Path, str] = {}
    nested: set[Path] = set()
    for element in descendants(job, "SandBox", "Package", "File"):
        with at(element.place):
            written = local_path(expand(element.text.strip(), context, {}).fixed)
            for path in matches(written, context.folder):
                local_input(path)
                found.setdefault(path, element.place)
                if not written.startswith("/") and context.folder in path.parent.parents:
                    nested.add(path)

    by_name: dict[str, list[Path]] = {}
    for path in found:
        by_name.setdefault(path.name, []).append(path)
    tops = {path.relative_to(context.folder).parts[0] for path in nested}
    inputs = {}
    for path, place in found.items():
        if path not in nested or (len(by_name[path.name]) == 1 and path.name not in tops):
            inputs[Input(path.name, str(path))] = place
        if path in nested and not any(
            parent in found and parent != context.folder for parent in path.parents
        ):
            inputs[Input(str(path.relative_to(context.folder)), str(path))] = place
    return inputs
