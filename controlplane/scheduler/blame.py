"""Finding the node that fails what other nodes can run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from controlplane.model.nodes import Node
from controlplane.model.records import Outcome
from controlplane.scheduler.effects import Effect, Quarantine
from controlplane.scheduler.work import LiveTask

# A lost node is the roster's business, and limits of time and memory are the job's.
SUSPICIOUS = (Outcome.FAILED, Outcome.KILLED, Outcome.STALLED, Outcome.STAGING_FAILED)


class Blame:
    """A strike is a task that failed on a node and then succeeded elsewhere, so a bad job gives none."""

    def __init__(self, limit: int, nodes: Mapping[str, Node], effects: list[Effect]) -> None:
        self._limit = limit
        self._nodes = nodes
        self._effects = effects
        self._strikes: defaultdict[str, list[str]] = defaultdict(list)
        self._cleared_at: dict[str, float] = {}

    def on_success(self, task: LiveTask, now: float) -> None:
        self._clear(task.attempt.nodes, now)
        struck = {}
        for attempt in task.record.attempts[:-1]:
            if attempt.ending and attempt.ending.outcome in SUSPICIOUS and len(attempt.nodes) == 1:
                name = attempt.nodes[0]
                if (attempt.finished_at or 0) > self._cleared_at.get(name, 0):
                    struck[name] = attempt.ending.outcome
        for name, outcome in struck.items():
            self._strikes[name].append(f"{task} ({outcome} here, succeeded on {task.attempt.nodes[0]})")
            if len(self._strikes[name]) >= self._limit:
                self._quarantine(name)
                # Or its old failures would condemn it again after its repair.
                self._clear([name], now)

    def _clear(self, names: Iterable[str], now: float) -> None:
        for name in names:
            self._cleared_at[name] = now
            self._strikes.pop(name, None)

    def _quarantine(self, name: str) -> None:
        out = {node.name for node in self._nodes.values() if "quarantine" in node.drains}
        out |= {effect.node for effect in self._effects if isinstance(effect, Quarantine)}
        # Any user can write a job that fails on chosen nodes, so half the cluster is the most that goes.
        if name in self._nodes and name not in out and len(out) < len(self._nodes) // 2:
            self._effects.append(Quarantine(name, "; ".join(self._strikes[name])))
