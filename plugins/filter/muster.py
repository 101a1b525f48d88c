"""Filters that hand the inventory's logic to Python."""

from collections.abc import Callable, Iterable
from typing import Any

from controlplane.provision.inventory_variables import VARIABLES
from controlplane.provision.smoke_files import pack_jobs
from controlplane.rollout.controller import make_request


def read_as(value: object, variable: str) -> object:
    """The value in the one plain form of that inventory variable."""
    return VARIABLES[variable](value)


def disks(hostvars: Any, names: Iterable[str]) -> dict[str, Any]:
    """What muster_survey found on these machines' disks."""
    surveys = {name: hostvars[name].get("muster_survey", {}).get("found") for name in names}
    return {name: survey["disk"] for name, survey in surveys.items() if survey and survey["disk"]}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "muster_disks": disks,
            "muster_read_as": read_as,
            "muster_request": make_request,
            "muster_smoke_files": pack_jobs,
        }
