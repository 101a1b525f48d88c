"""How far a node's install has come, as the ledger and the roster tell it. No I/O."""

import math
from typing import Literal, NamedTuple

from msgspec import Struct

from controlplane.model.imaging import Imaging
from controlplane.model.nodes import Liveness
from controlplane.model.units import format_duration
from controlplane.model.views import NodeView


class Install(Struct, kw_only=True):
    """An install that has begun and not passed. It lets a second run go on where the first one stopped."""

    image: str
    wipe_disk: bool = False
    wipe_state: bool = False
    was_serving: bool = False  # before it was drained for this
    armed_at: float | None = None
    given_up: bool = False


class Stage(NamedTuple):
    name: Literal["due", "armed", "installing", "booting", "registered", "failed"]
    failure: str = ""
    is_untouched: bool = False  # by the install that failed


def has_booted_unannounced(install: Install, node: Imaging, view: NodeView | None) -> bool:
    """The power failed between the installer's last write and its last word, and the disk has booted since.

    No node enrols while it is connected, so a nanny that is heard after that is not the one from before.
    """
    if not (node.armed and node.armed.enrolled):
        return False
    enrolled = max((phase.at for phase in node.phases if phase.name == "enrolled"), default=math.inf)
    return _is_heard(view, install.image, enrolled)


def _is_heard(view: NodeView | None, image: str, since: float) -> bool:
    return bool(view and view.state is Liveness.UP and view.image == image and view.seen_at > since)


def stage(install: Install, node: Imaging, view: NodeView | None, now: float) -> Stage:
    if install.armed_at is None:
        return Stage("due")
    phases = {phase.name: phase for phase in node.phases if phase.at >= install.armed_at}
    if installed := phases.get("installed"):
        # The head may not yet have missed the nanny from before the install.
        if _is_heard(view, install.image, installed.at):
            return Stage("registered")
        if now <= installed.at + node.machine.trial_time:
            return Stage("booting")
        return Stage(
            "failed",
            f"it was installed, but has not registered within {format_duration(node.machine.trial_time)} "
            "(muster_trial_time); look at its console, and at its firmware's boot order",
        )
    is_untouched = "installing" not in phases
    if refused := phases.get("refused"):
        return Stage("failed", f"the installer refused: {refused.detail}", is_untouched=True)
    if ended := phases.get("failed") or phases.get("gave up"):
        return Stage("failed", f"the install failed: {ended.detail}", is_untouched)
    if node.armed and now <= node.armed.until:
        return Stage("installing" if node.armed.attempts else "armed")
    if "network boot" not in phases:
        return Stage(
            "failed",
            "it did not ask to boot in the time allowed (muster_install_time); check its cable, that its "
            "firmware can boot from the network, and muster_mac, which `muster discover` shows",
            is_untouched,
        )
    return Stage(
        "failed",
        f"the time allowed (muster_install_time) ran out after the phase '{list(phases)[-1]}'; "
        "look at its console",
        is_untouched,
    )
