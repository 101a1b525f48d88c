"""Nodes' phases, in the form in which a module hands them to the command that shows them."""

import time
from collections.abc import Iterable
from typing import Any

from controlplane.boot.ledger import Ledger


class PhaseLog:
    def __init__(self, ledger: Ledger, since: float | None = None) -> None:
        self._ledger, self._since = ledger, since or time.time()

    def news(self, nodes: Iterable[str]) -> list[dict[str, Any]]:
        """What has been noted since that time, or since this was made."""
        return [
            {"node": name, "at": phase.at, "name": phase.name, "detail": phase.detail}
            for name in nodes
            for phase in self._ledger.node(name).phases
            if phase.at >= self._since
        ]
