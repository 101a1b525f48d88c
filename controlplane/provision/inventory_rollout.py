"""The variables that steer a rollout."""

import re

from controlplane.model.units import parse_duration
from controlplane.provision.inventory_readers import Reader, Wrong, flag, matching, text


def _amount(value: object) -> str:
    """Of nodes: a count, or a share of those that are imaged."""
    typed = str(value).replace(" ", "")
    if not re.fullmatch(r"[1-9][0-9]{0,5}|([1-9][0-9]?|100)%", typed):
        raise Wrong(f"{typed[:80]!r} will not do; give a number of nodes from 1 up, or a share such as 10%")
    return typed


def _slowdown(value: object) -> float:
    if not re.fullmatch(r"[1-9][0-9]{0,5}(\.[0-9]{1,6})?", typed := str(value).strip()):
        raise Wrong(f"{typed[:80]!r} will not do; give a factor of 1 or more, such as 1.5")
    return float(typed)


ROLLOUT: dict[str, Reader] = {
    "muster_smoke_suite": text,
    "muster_smoke_slowdown": _slowdown,
    "muster_rollout_limit": _amount,
    "muster_rollout_failures": _amount,
    "muster_rollout_patience": lambda value: parse_duration(str(value)),
    # What the commands' options set
    "muster_to_image": matching(r"\w[\w.:@-]{0,127}", "an image's name or id", "see `muster image list`"),
    "muster_yes": flag,
    "muster_retry_rejected": flag,
}
