"""What `muster drift` reports."""

from msgspec import Struct


class Difference(Struct, frozen=True):
    node: str
    what: str
    inventory: str
    live: str


class Outcome(Struct):
    """What the playbook leaves for the command."""

    differences: list[Difference] = []
    error: str = ""
    exit_status: int = 0
