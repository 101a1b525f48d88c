"""Which node gets a task, among those that fit. docs/scheduling.md shows how a site adds its own."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, final

from controlplane.model.jobs import Step
from controlplane.model.nodes import Profile


class Candidate(NamedTuple):
    name: str
    profile: Profile
    busy: int  # slots
    load: float  # the one-minute load average that it last reported


class Request(NamedTuple):
    owner: str
    step: Step
    position: int


# How full a node is: 0 when idle, 1 when full.
Status = Callable[[Candidate], float]


def slots_in_use(node: Candidate) -> float:
    return node.busy / node.profile.slots


def load_average(node: Candidate) -> float:
    """Also sees work from outside Muster. The average lags, so slots just given out count too."""
    return max(node.load / node.profile.facts.cpus, slots_in_use(node))


class Policy(ABC):
    def __init__(self, status: Status, chance: random.Random) -> None:
        self.status = status
        self.chance = chance

    @abstractmethod
    def choose(self, request: Request, candidates: Sequence[Candidate]) -> Candidate:
        """There is always at least one, and they come in the order of their names."""


class Random(Policy):
    def choose(self, request: Request, candidates: Sequence[Candidate]) -> Candidate:
        return self.chance.choice(candidates)


class RoundRobin(Policy):
    last = ""

    def choose(self, request: Request, candidates: Sequence[Candidate]) -> Candidate:
        chosen = next((node for node in candidates if node.name > self.last), candidates[0])
        self.last = chosen.name
        return chosen


class Ranking(Policy):
    """One that likes a node equally for every task. A pass keeps the nodes in its order, and so is quick."""

    @abstractmethod
    def rank(self, node: Candidate) -> float:
        """The lowest is chosen, and of several the first by name."""

    @final
    def choose(self, request: Request, candidates: Sequence[Candidate]) -> Candidate:
        return min(candidates, key=self.rank)


class LeastLoaded(Ranking):
    def rank(self, node: Candidate) -> float:
        return self.status(node)


class Pack(Ranking):
    def rank(self, node: Candidate) -> float:
        return -self.status(node)


class DataLocal(Policy):
    """The node that holds most of the task's catalogued inputs; of several, the least loaded."""

    def choose(self, request: Request, candidates: Sequence[Candidate]) -> Candidate:
        holders = [copy.node for item in request.step.task_inputs(request.position) for copy in item.copies]
        return min(candidates, key=lambda node: (-holders.count(node.name), self.status(node)))
