"""A site whose nodes draw very different power. Each has a label `watts`, for one busy slot."""

import math
from collections.abc import Sequence

from controlplane.scheduler.policies import Candidate, Policy, Request


class Cheapest(Policy):
    """The node that draws least, among those that are not full. Ties go to the emptier one."""

    def choose(self, request: Request, candidates: Sequence[Candidate]) -> Candidate:
        return min(candidates, key=lambda node: (self.status(node) >= 1, _watts(node), self.status(node)))


def spare_one(node: Candidate) -> float:
    """A node labelled `use=desk` counts as full one slot early, for the person who sits at it."""
    spared = node.profile.labels.get("use") == "desk"
    return (node.busy + spared) / node.profile.slots


def _watts(node: Candidate) -> float:
    return float(node.profile.labels.get("watts", math.inf))
