"""Filters for the playbooks that switch and install nodes."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from controlplane.model.errors import suggest
from controlplane.model.nodes import NODE_NAME
from controlplane.provision.inventory_bmc import bmc


def bmcs(names: Sequence[str], hostvars: Mapping[str, Mapping[str, object]]) -> dict[str, object]:
    return {name: bmc(hostvars[name]["muster_bmc"]) for name in names if "muster_bmc" in hostvars[name]}


def strays(
    hosts: Sequence[str], limit: str, groups: Mapping[str, Sequence[str]], imaged: Sequence[str] | None = None
) -> list[str]:
    """What is wrong with these hosts and the names in --limit. Of a misspelt name, Ansible only warns."""
    named = [word for word in limit.split(",") if re.fullmatch(NODE_NAME, word) and word not in groups]
    nodes, found = groups.get("compute", ()), []
    for name in dict.fromkeys([*named, *hosts]):
        if name in groups.get("head", ()):
            found.append(f"{name} is the head, which cannot do this to itself")
        elif name not in nodes:
            found.append(f"there is no node {name} in the group compute; {suggest(name, nodes)}")
        elif imaged is not None and name not in imaged:
            found.append(f"{name} keeps its own system; set its muster_boot to disk or diskless")
    return found


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"muster_bmcs": bmcs, "muster_strays": strays}
