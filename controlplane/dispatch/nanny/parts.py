"""What the nodes of one attempt have said, and what follows from it. Most attempts have one node.

Nothing here is stored: nannies say it all again on each new connection.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from controlplane.model.orders import Control, Progress
from controlplane.model.records import Ending, Outcome
from controlplane.scheduler.work import LiveTask


@dataclass
class Parts:
    task: LiveTask
    progress: dict[str, Progress] = field(default_factory=dict)
    endings: dict[str, Ending] = field(default_factory=dict)
    silent: str | None = None
    told: dict[str, Control] = field(default_factory=dict)

    def control(self, node: str) -> Control:
        """When any part has ended, the others stop."""
        attempt = self.task.attempt
        stop = attempt.stop or (Outcome.CANCELLED if self.endings else None)
        if node == attempt.nodes[0]:
            answers = tuple(answer for progress in self.progress.values() for answer in progress.answers)
            return Control(stop, self.task.step.record.time, answers=answers)
        first = self.progress.get(attempt.nodes[0], Progress())
        calls = tuple(call for call in first.calls if call.node == node)
        return Control(stop, calls=calls, calls_made=first.calls_made)

    def ending(self) -> Ending | None:
        """None until every part is gone, so that no rank of this attempt meets one of the next."""
        attempt = self.task.attempt
        if len(self.endings) < len(attempt.nodes):
            return None
        first, endings = self.endings[attempt.nodes[0]], self.endings
        if len(attempt.nodes) == 1:
            return first
        # mpirun exits with an error of its own when a rank's node dies, so the other nodes' endings say more.
        causes = [
            node for node in (*attempt.nodes[1:], attempt.nodes[0]) if endings[node].outcome not in _ASKED_FOR
        ]
        cause = Ending(
            attempt.stop or Outcome.LOST, "" if attempt.stop else "it lost touch with one of its nodes"
        )
        if first.outcome is Outcome.SUCCEEDED or causes:
            node = attempt.nodes[0] if first.outcome is Outcome.SUCCEEDED else causes[0]
            cause = replace(endings[node], node=node)
        return replace(
            cause,
            exit_code=first.exit_code,
            has_files=first.has_files,
            cpu_time=sum(ending.cpu_time or 0 for ending in endings.values()),
            peak_memory=max(ending.peak_memory or 0 for ending in endings.values()),
            ago=0.0,
            notes=tuple(note for ending in endings.values() for note in ending.notes)[:10],
        )


_ASKED_FOR = (Outcome.CANCELLED, Outcome.MOVED)
