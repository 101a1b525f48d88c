"""SUMS' URLs, and the variables inside them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from controlplane.jobspec.paths import absolute, check_writable
from controlplane.jobspec.reading import Context, sendable
from controlplane.model.errors import BadInput
from controlplane.model.jobs import literal

_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|([A-Za-z_]\w*))")


class Expanded(NamedTuple):
    fixed: str  # plain text, up to the first variable that only a task knows
    varying: str  # the rest, as a template

    @property
    def template(self) -> str:
        return literal(self.fixed) + self.varying


def expand(text: str, context: Context, of_task: Mapping[str, str]) -> Expanded:
    """`of_task` has a template for each variable that differs from task to task."""
    here = {"SUBMITTINGDIRECTORY": str(context.folder), "PWD": str(context.folder)}
    fixed, varying = "", ""
    pieces = _VARIABLE.split(text)
    for plain, braced, bare in zip(pieces[::3], [*pieces[1::3], None], [*pieces[2::3], None], strict=True):
        name, template = braced or bare or "", ""
        # SUMS finds its own names by their text, so `$JOBID_x` is `${JOBID}_x`.
        own = name if braced else next((own for own in of_task if name.startswith(own)), "")
        if own in of_task:
            template = of_task[own] + name[len(own) :]
        elif name in here or name in context.env:
            plain += sendable(here.get(name) or context.env[name])
        elif name:
            known = ", ".join(f"${own}" for own in (*of_task, "SUBMITTINGDIRECTORY"))
            raise BadInput(f"${name} has no value in {text!r}; use {known} or an exported variable")
        if varying:
            varying += literal(plain) + template
        else:
            fixed, varying = fixed + plain, template
    return Expanded(fixed, varying)


def split_file_url(url: str) -> tuple[str | None, str]:
    """The host, if it names one, and the path. A bare path is taken as `file:`."""
    if (scheme := re.match(r"(\w+):(?=[/.])", url)) and scheme[1].lower() != "file":
        raise BadInput(f"{url!r} cannot be reached from here; use a file: URL")
    path = re.sub("(?i)^file:", "", url)
    if (match := re.match("//([^/]*)(/.*)", path)) and path != url:
        return match[1] if match[1] not in ("", "localhost") else None, match[2]
    return None, path


def local_path(url: str) -> str:
    host, path = split_file_url(url)
    if host:
        raise BadInput(f"{url!r} names the host {host}; write file:/PATH or file:./PATH")
    return path


def locate(url: str, context: Context, of_task: Mapping[str, str]) -> tuple[Path, str]:
    """The folder that is the same for every task, and a template of the whole absolute path."""
    fixed, varying = expand(local_path(url), context, of_task)
    head, slash, tail = fixed.rpartition("/")
    if not varying and tail in (".", "..", "~"):
        head, tail = fixed, ""
    folder = absolute(context.folder, head or slash or ".")
    return folder, literal(f"{str(folder).rstrip('/')}/{tail}") + varying


def destination(url: str, context: Context, of_task: Mapping[str, str]) -> str:
    folder, template = locate(url, context, of_task)
    itself = Path(template)
    check_writable(itself if itself.is_dir() else folder)
    return template
