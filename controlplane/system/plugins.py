"""The replaceable stages, found by name through entry points."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from controlplane.model.errors import BadInput, suggest


def find(group: str, name: str) -> EntryPoint:
    found = entry_points(group=f"muster.{group}")
    if name not in found.names:
        raise BadInput(f"{name!r} is not among the installed {group}; {suggest(name, found.names)}")
    return found[name]


def load(group: str, name: str) -> Any:
    return find(group, name).load()
