"""Finding the node that fails what other nodes can run."""

from collections import defaultdict

from controlplane.model.records import Outcome
from controlplane.scheduler.work import LiveTask

# A lost node is the roster's business, and limits of time and memory are the job's.
SUSPICIOUS = (Outcome.FAILED, Outcome.KILLED, Outcome.STALLED, Outcome.STAGING_FAILED)


class Blame:
    """A strike is a task that failed on a node and then succeeded elsewhere, so a bad job gives none."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._strikes: defaultdict[str, list[str]] = defaultdict(list)
        self._succeeded_at: dict[str, float] = {}

    def on_success(self, task: LiveTask, now: float) -> dict[str, str]:
        """The nodes that have now had too many strikes since their own last success, each with the evidence."""
        for name in task.attempt.nodes:
            self._succeeded_at[name] = now
            self._strikes.pop(name, None)
        struck = {}
        for attempt in task.record.attempts[:-1]:
            if attempt.ending and attempt.ending.outcome in SUSPICIOUS and len(attempt.nodes) == 1:
                name = attempt.nodes[0]
                if (attempt.finished_at or 0) > self._succeeded_at.get(name, 0):
                    struck[name] = (
                        f"{task} ({attempt.ending.outcome} here, succeeded on {task.attempt.nodes[0]})"
                    )
        for name, strike in struck.items():
            self._strikes[name].append(strike)
        guilty = [name for name in struck if len(self._strikes[name]) >= self._limit]
        return {name: "; ".join(self._strikes.pop(name)) for name in guilty}
