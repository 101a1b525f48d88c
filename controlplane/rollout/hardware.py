"""What a rollout needs to know of a node, from the head's view of it."""

import math

from controlplane.model.machines import BootMode
from controlplane.model.nodes import MANUAL, REIMAGE, Facts
from controlplane.model.units import counted, format_size
from controlplane.model.views import NodeView
from controlplane.rollout.waves import Seen


def kind_of(view: NodeView | None, boot: BootMode) -> str:
    """An image that works on one node of a kind is expected to work on the others."""
    if not (view and isinstance(facts := view.facts, Facts) and facts.memory):
        return f"unknown, {boot}"
    # Each kernel keeps a different amount for itself.
    memory = format_size(2 ** round(math.log2(facts.memory)))
    parts = [f"{facts.cpus} x {facts.cpu or facts.machine}", f"about {memory}"]
    return ", ".join([*parts, *[counted(facts.gpus, "GPU")] * bool(facts.gpus), boot])


def holds(view: NodeView) -> list[str]:
    """What keeps work off the node, apart from a re-image."""
    found = [f"drained by {drain.owner}" for drain in view.drains if drain.owner != REIMAGE]
    return found + ["blacklisted"] * view.blacklisted + ["outside its hours"] * (not view.in_hours)


def bars_the_suite(view: NodeView) -> list[str]:
    """The suite passes the admins' drain, on a canary that an admin has named, and nothing else."""
    return [hold for hold in holds(view) if hold != f"drained by {MANUAL}"]


def seen_of(view: NodeView | None) -> Seen:
    return Seen(view.idle, view.busy, bool(holds(view))) if view else Seen()
