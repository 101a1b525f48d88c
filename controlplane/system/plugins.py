"""The replaceable stages, found by name through entry points."""

from importlib.metadata import entry_points
from typing import Any

from controlplane.model.errors import BadInput, suggest


def names(group: str) -> set[str]:
    return entry_points(group=f"muster.{group}").names


def load(group: str, name: str) -> Any:
    found = entry_points(group=f"muster.{group}")
    if name not in found.names:
        raise BadInput(f"{name!r} is not among the installed {group}; {suggest(name, found.names)}")
    return found[name].load()
