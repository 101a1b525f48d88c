"""The values of sbatch's options, as its manual defines them."""

import math
import re
from collections.abc import Mapping
from typing import Literal

from controlplane.jobspec.keys import seconds, size, whole
from controlplane.jobspec.reading import sendable
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Dependency
from controlplane.model.nodes import NODE_NAME

MAX_NAMED = 60
_ENDINGS: dict[str, Literal["success", "failure", "end"]] = {
    "afterok": "success",
    "afternotok": "failure",
    "afterany": "end",
}


def time_limit(text: str) -> float | None:
    """Rounded up to whole minutes. None is no limit."""
    if text.lower() in ("unlimited", "infinite", "-1"):
        return None
    if not (match := re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", text)):
        raise BadInput(f"{text[:80]!r} is not a time; write MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS")
    numbers = [int(number) for number in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(numbers) == 3 else (60, 1)
    total = int(match[1] or 0) * 86400 + sum(
        number * unit for number, unit in zip(numbers, units, strict=False)
    )
    return seconds(f"{math.ceil(total / 60)}m") if total else None


def memory(text: str) -> int:
    return size(f"{text}M" if text.isdigit() else text)


def node_count(text: str) -> int:
    """Of a range, the least."""
    least, dash, most = text.partition("-")
    if dash:
        whole(most, low=whole(least))
    return whole(least)


def gpu_count(text: str) -> tuple[int, list[str]]:
    """The number in `2` or `volta:3,kepler:1`, and the types."""
    terms = [term.rpartition(":") for term in text.split(",")]
    return sum(whole(count, 0) for _, _, count in terms), [kind for kind, _, _ in terms if kind]


def gres_gpus(text: str) -> tuple[int, list[str]]:
    terms = []
    for term in text.split(","):
        if term.lower() != "none":
            if not (match := re.fullmatch(r"(?:gres[:/])?gpu(?::(?![0-9]+$)([^:]+))?(?::([0-9]+))?", term)):
                raise BadInput(f"the resource {term[:80]!r} cannot be honoured; only gpu[:TYPE][:COUNT] can")
            terms.append(f"{match[1] or ''}:{match[2] or 1}")
    return gpu_count(",".join(terms) or "0")


def dependencies(text: str) -> tuple[Dependency, ...]:
    found = []
    for term in text.split(","):
        kind, *jobs = ["afterany", term] if term.isdigit() else term.split(":")
        if (
            kind.lower() not in _ENDINGS
            or not jobs
            or not all(re.fullmatch("[0-9]{1,15}", job) for job in jobs)
        ):
            raise BadInput(
                f"the dependency {term[:80]!r} cannot be honoured; use afterok, afternotok or afterany "
                "with the ids of whole jobs, joined by commas"
            )
        found += [Dependency(int(job), _ENDINGS[kind.lower()]) for job in jobs]
    return tuple(found)


def node_names(text: str) -> list[str]:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException  # slow to import

    if not re.fullmatch(r"[\w.,\[\]-]{1,2000}", text) or re.search(
        "[0-9]{6}", "".join(re.findall(r"\[.*?\]", text))
    ):
        raise BadInput(f"{text[:80]!r} is not a list of nodes; write it as in n[1-4],n7")
    try:
        names = NodeSet(text, resolver=RESOLVER_NOGROUP)
    except NodeSetException:
        raise BadInput(f"{text[:80]!r} is not a list of nodes; write it as in n[1-4],n7") from None
    if len(names) > MAX_NAMED or not all(re.fullmatch(NODE_NAME, name) for name in names):
        raise BadInput(f"a script may name {MAX_NAMED} nodes; select them with --require and a glob")
    return list(names)


def exported(text: str, env: Mapping[str, str]) -> tuple[bool, dict[str, str]]:
    """Whether the whole environment is inherited, and the variables that are set besides.

    The later word wins. That is what sbatch does, though its manual says that ALL always wins.
    """
    everything = False
    variables: dict[str, str] = {}
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|[^,])+""", text):
        name, equals, value = word.partition("=")
        if word.upper() == "ALL":
            everything = True
            variables |= {name: sendable(env[name]) for name in variables if name in env}
        elif name and word.upper() not in ("NONE", "NIL") and (equals or name in env):
            variables[name] = value if equals else sendable(env[name])
    return everything, variables
