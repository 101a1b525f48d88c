"""Tasks that are ready to start, in one line for each user and shape.

A scheduling pass looks only at the front of each line, so its cost does not grow with the number that wait.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from controlplane.scheduler.work import LiveStep, LiveTask, Shape


@dataclass(order=True, slots=True)
class Entry:
    """One task that runs again or, with none, all of a step's unopened tasks."""

    turn: tuple[int, int, int, int]
    step: LiveStep = field(compare=False)
    task: LiveTask | None = field(compare=False)

    @property
    def stale(self) -> bool:
        return not (self.task.wants_attempt if self.task else self.step.has_unopened)

    @property
    def position(self) -> int:
        return self.task.record.position if self.task else self.step.record.opened


@dataclass(eq=False)
class Line:
    user: str
    shape: Shape
    entries: list[Entry] = field(default_factory=list)

    def front(self) -> Entry | None:
        while self.entries:
            entry = self.entries[0]
            if not entry.stale:
                if not entry.step.throttled:
                    return entry
                entry.step.held.append(entry.task)
            heapq.heappop(self.entries)
        return None


class Queue:
    def __init__(self) -> None:
        self._lines: defaultdict[str, dict[Shape, Line]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, step: LiveStep, task: LiveTask | None = None) -> None:
        user, shape = step.job.record.owner.name, step.shape(task)
        line = self._lines[user].setdefault(shape, Line(user, shape))
        position = task.record.position if task else step.record.size
        turn = (-step.job.spec.priority, step.job.record.id, step.order, position)
        heapq.heappush(line.entries, Entry(turn, step, task))

    def unhold(self, step: LiveStep) -> None:
        """The step's throttle has room again."""
        while step.held:
            self.add(step, step.held.pop())

    def reshape(self, step: LiveStep) -> None:
        """What waits of the step belongs in other lines now."""
        for line in self._lines[step.job.record.owner.name].values():
            step.held += [entry.task for entry in line.entries if entry.step is step]
            line.entries = sorted(entry for entry in line.entries if entry.step is not step)
        self.unhold(step)

    def lines(self) -> dict[str, list[Line]]:
        """Each user's lines that have a task at the front. The others are dropped."""
        for user, lines in list(self._lines.items()):
            for shape in [shape for shape, line in lines.items() if not line.front()]:
                del lines[shape]
            if not lines:
                del self._lines[user]
        return {user: list(lines.values()) for user, lines in self._lines.items()}


class Turns:
    """One user's lines during a pass, by priority and then by age."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._heap: list[tuple[Entry, int, Line]] = []
        for line in lines:
            self.offer(line)

    def offer(self, line: Line) -> None:
        if entry := line.front():
            heapq.heappush(self._heap, (entry, id(line), line))

    def __iter__(self) -> Iterator[tuple[Line, Entry]]:
        """A line comes up once, unless it is offered again."""
        while self._heap:
            entry, _, line = heapq.heappop(self._heap)
            if line.front() is entry:
                yield line, entry
            else:
                self.offer(line)
