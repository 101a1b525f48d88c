"""Reading nodes' phases."""

import time
from collections.abc import Iterable
from typing import Any

from controlplane.boot.ledger import Ledger
from controlplane.model.imaging import Imaging


class PhaseLog:
    def __init__(self, ledger: Ledger, since: float | None = None) -> None:
        self._ledger, self._since = ledger, since or time.time()

    def news(self, nodes: Iterable[str]) -> list[dict[str, Any]]:
        """What has been noted since that time, or since this was made, in the form that commands show."""
        return [
            {"node": name, "at": phase.at, "name": phase.name, "detail": phase.detail}
            for name in nodes
            for phase in self._ledger.node(name).phases
            if phase.at >= self._since
        ]


def reboot_due(node: Imaging) -> float:
    """For how much longer the node may be away in a reboot that a run began."""
    for phase in reversed(node.phases):
        if phase.name == "rebooting":
            return max(0.0, phase.at + 2 * node.machine.trial_time - time.time())
        if phase.name in ("booted", "failed", "installed"):
            break
    return 0.0
