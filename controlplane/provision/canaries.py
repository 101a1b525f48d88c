"""Which nodes get a change first."""

from collections.abc import Mapping, Sequence
from typing import Any

from controlplane.model.errors import MusterError
from controlplane.provision.plan import Plan

HOW_MANY = 2


def choose_canaries(
    reached: Sequence[str], declared: Sequence[str], known: Sequence[Mapping[str, Any]], plan: Plan
) -> list[str]:
    """The declared ones, or else those of the reached nodes that will run a smoke job soonest.

    `known` is the head's list of nodes, which is empty on a new cluster.
    """
    if silent := [name for name in declared if name not in reached]:
        raise MusterError(
            f"the canary {', '.join(silent)} cannot be reached, so no smoke job can run there; "
            "bring it back, or leave it out with --limit"
        )
    if declared:
        return list(declared)
    views = {view["name"]: view for view in known}

    def obstacles(name: str) -> tuple[bool, bool]:
        if not (view := views.get(name)):
            return bool(plan["nanny_settings"][name].get("hours")), False
        held = bool(view["drains"] or view["blacklisted"]) or (
            view["state"] == "up" and not view["available"]
        )
        return held, view["busy"] >= view["slots"]

    def preference(name: str) -> tuple[bool, bool]:
        return name == plan["head"], name in views and views[name]["state"] != "up"

    fewest = min(map(obstacles, reached), default=None)
    return sorted((name for name in reached if obstacles(name) == fewest), key=preference)[:HOW_MANY]
