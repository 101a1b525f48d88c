"""The placement policy that the settings name."""

import logging
import random
from collections.abc import Sequence
from functools import cache

from controlplane.model.settings import HeadSettings
from controlplane.scheduler.policies import Candidate, Policy, Ranking, Request
from controlplane.system import plugins

log = logging.getLogger(__name__)


def chosen_policy(settings: HeadSettings) -> Policy:
    status = plugins.load("statuses", settings.status)
    policy = plugins.load("policies", settings.policy)(status, random.Random())
    return GuardedRanking(policy) if isinstance(policy, Ranking) else Guarded(policy)


class Guarded(Policy):
    """A site's policy that goes wrong must not stop the cluster."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def choose(self, request: Request, candidates: Sequence[Candidate]) -> Candidate:
        try:
            return candidates[candidates.index(self._policy.choose(request, candidates))]
        except Exception:
            _complain_once(type(self._policy))
            return candidates[0]


class GuardedRanking(Ranking):
    def __init__(self, policy: Ranking) -> None:
        self._policy = policy

    def rank(self, node: Candidate) -> float:
        try:
            return float(self._policy.rank(node))
        except Exception:
            _complain_once(type(self._policy))
            return 0.0


@cache
def _complain_once(kind: type[Policy]) -> None:
    log.exception("The placement policy failed. Whenever it does, the first node that fits is taken.")
