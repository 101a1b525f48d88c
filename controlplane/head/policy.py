"""The placement policy that the settings name."""

import logging
import random
from collections.abc import Sequence

from controlplane.model.settings import HeadSettings
from controlplane.scheduler.policies import Candidate, Policy, Request
from controlplane.system import plugins

log = logging.getLogger(__name__)


def chosen_policy(settings: HeadSettings) -> Policy:
    status = plugins.load("statuses", settings.status)
    return Guarded(plugins.load("policies", settings.policy)(status, random.Random()))


class Guarded(Policy):
    """A site's policy that goes wrong must not stop the cluster."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._has_failed = False

    def choose(self, request: Request, candidates: Sequence[Candidate]) -> Candidate:
        try:
            return candidates[candidates.index(self._policy.choose(request, candidates))]
        except Exception:
            if not self._has_failed:
                log.exception(
                    "The placement policy failed. Whenever it does, the first node that fits is taken."
                )
            self._has_failed = True
            return candidates[0]
