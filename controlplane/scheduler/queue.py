"""Tasks that are ready to start, in one line for each user and shape.

A pass looks only at the fronts of the first lines, so its cost does not grow with the number that wait.
"""

import heapq
from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field
from itertools import count

from controlplane.scheduler.work import LiveStep, LiveTask, Shape

# By priority, then job, then step, then position. The lowest goes first.
Turn = tuple[int, int, int, int]


@dataclass(order=True, slots=True)
class Entry:
    """One task that runs again or, with none, all of a step's unopened tasks."""

    turn: Turn
    step: LiveStep = field(compare=False)
    task: LiveTask | None = field(compare=False)

    @property
    def wanted(self) -> bool:
        if self.step.job.record.hold:
            return False
        return self.task.wants_attempt if self.task else self.step.has_unopened

    @property
    def position(self) -> int:
        return self.task.record.position if self.task else self.step.record.opened


def turn_of(step: LiveStep, task: LiveTask | None) -> Turn:
    position = task.record.position if task else step.record.size
    return -step.job.spec.priority, step.job.record.id, step.order, position


@dataclass(eq=False)
class Line:
    user: str
    shape: Shape
    entries: list[Entry] = field(default_factory=list)
    ticket: int = 0  # of its valid place among the user's lines

    def holds(self, entry: Entry) -> bool:
        """Entries are not taken out when they start, are cancelled or change shape, but skipped later."""
        step, shape = entry.step, self.shape
        return entry.wanted and step.record.time == shape.time and step.job.record.passes == shape.passes

    def front(self) -> Entry | None:
        while self.entries:
            entry = self.entries[0]
            if self.holds(entry):
                if not entry.step.throttled:
                    return entry
                entry.step.held.append(entry.task)
            heapq.heappop(self.entries)
        return None


class Lines:
    """One user's lines, in the order of their fronts."""

    def __init__(self) -> None:
        self.by_shape: dict[Shape, Line] = {}
        self._places: list[tuple[Turn, int, Line]] = []
        self._skipped: list[tuple[Turn, int, Line]] = []
        self._tickets = count()

    def add(self, entry: Entry, shape: Shape) -> None:
        line = self.by_shape.setdefault(shape, Line(entry.step.job.record.owner.name, shape))
        heapq.heappush(line.entries, entry)
        if line.entries[0] is entry:
            self._place(line, entry)

    def first(self) -> tuple[Line, Entry] | None:
        while self._places:
            turn, ticket, line = self._places[0]
            entry = line.front()
            if ticket == line.ticket and entry and entry.turn == turn:
                return line, entry
            heapq.heappop(self._places)
            if ticket == line.ticket:
                if entry:
                    self._place(line, entry)
                else:
                    del self.by_shape[line.shape]
        return None

    def skip(self) -> None:
        """Sets the first line aside until `rewind`."""
        self._skipped.append(heapq.heappop(self._places))

    def rewind(self) -> None:
        while self._skipped:
            heapq.heappush(self._places, self._skipped.pop())

    def _place(self, line: Line, front: Entry) -> None:
        line.ticket = next(self._tickets)
        heapq.heappush(self._places, (front.turn, line.ticket, line))


class Queue:
    def __init__(self, engines: Set[str]) -> None:
        self._engines = engines
        self.to_place: defaultdict[str, Lines] = defaultdict(Lines)  # by user
        self.to_hand_over: defaultdict[str, Lines] = defaultdict(Lines)

    def add(self, step: LiveStep, task: LiveTask | None = None) -> None:
        record = step.job.record
        users = self.to_hand_over if record.dispatcher in self._engines else self.to_place
        users[record.owner.name].add(Entry(turn_of(step, task), step, task), step.shape(task))

    def unhold(self, step: LiveStep) -> None:
        """The step's throttle has room again."""
        while step.held:
            self.add(step, step.held.pop())

    def reshape(self, step: LiveStep) -> None:
        """The step has a new time limit or new passes, so what waits of it belongs in other lines."""
        step.held = [task for task in step.tasks.values() if task.wants_attempt]
        step.held += [None] * step.released
        self.unhold(step)

    def rewind(self) -> None:
        """Readies it for a pass, and drops the users who have nothing waiting."""
        for users in (self.to_place, self.to_hand_over):
            for user, lines in list(users.items()):
                lines.rewind()
                if not lines.first():
                    del users[user]
