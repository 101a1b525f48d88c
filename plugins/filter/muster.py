"""Filters that hand the inventory's logic to Python."""

from collections.abc import Callable
from typing import Any

from controlplane.provision.canaries import choose_canaries
from controlplane.provision.inventory_variables import VARIABLES
from controlplane.provision.smoke_files import pack_jobs


def read_as(value: object, variable: str) -> object:
    """The value in the one plain form of that inventory variable."""
    return VARIABLES[variable](value)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "muster_canaries": choose_canaries,
            "muster_read_as": read_as,
            "muster_smoke_files": pack_jobs,
        }
