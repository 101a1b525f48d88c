"""Reservations for blocked tasks, and the backfill that cannot delay them.

A blocked line reserves nodes until one of its tasks starts. Two lines may reserve one node: the later then
respects the earlier, so the oldest reservation always comes through.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from controlplane.model.nodes import Node
from controlplane.scheduler.floor import Floor, deadline
from controlplane.scheduler.queue import Line
from controlplane.scheduler.work import LiveTask, Room

PER_USER = 8
# Behind a task with no time limit the choice of nodes is a guess, and is made again. The wait doubles each
# time, so that in the end it outlasts what runs on the chosen nodes.
FIRST_RETHINK = 600.0


@dataclass
class Reservation:
    nodes: dict[str, Node]
    made_at: float
    rethink_at: float


class Reservations:
    def __init__(self, floor: Floor) -> None:
        self._floor = floor
        self.held: dict[Line, Reservation] = {}  # oldest first

    def release(self, line: Line) -> None:
        self.held.pop(line, None)

    def review(self, now: float) -> None:
        """Drop those that are no longer wanted, and move those whose nodes no longer serve."""
        for line, reservation in list(self.held.items()):
            usable = self._floor.usable(line.shape, now)
            if not line.front() or len(usable) < line.shape.nodes:
                self.release(line)
            elif not reservation.nodes.keys() <= {node.name for node in usable}:
                reservation.nodes = self._choose(line, usable, now)
            elif now >= reservation.rethink_at and self.start(line, now) == math.inf:
                reservation.nodes = self._choose(line, usable, now)
                reservation.rethink_at = now + (now - reservation.made_at)

    def reserve(self, line: Line, usable: Sequence[Node], now: float) -> None:
        if line not in self.held and sum(other.user == line.user for other in self.held) < PER_USER:
            self.held[line] = Reservation(self._choose(line, usable, now), now, now + FIRST_RETHINK)

    def start(self, line: Line, now: float) -> float:
        """When the time limits promise room on all its nodes. Infinite where they promise nothing."""
        return max(
            self._room_at(node, line.shape.room, now, deadline) for node in self.held[line].nodes.values()
        )

    def in_the_way(self, line: Line, node: Node, now: float) -> Line | None:
        """The earlier reservation that a task of this line could delay by starting on the node."""
        for other, reservation in self.held.items():
            if other is line:
                break
            if node.name not in reservation.nodes:
                continue
            start = self.start(other, now)
            spare = self._floor.free(node).minus(other.shape.room)
            if start < math.inf:
                if now + (line.shape.time or math.inf) <= start:
                    continue
                for task in self._floor.tasks[node.name].values():
                    if deadline(task) <= start:
                        spare = spare.plus(task.step.room)
            if not spare.holds(line.shape.room):
                return other
        return None

    def _choose(self, line: Line, usable: Sequence[Node], now: float) -> dict[str, Node]:
        claims = Counter(
            name for other, held in self.held.items() if other is not line for name in held.nodes
        )

        def likely_end(task: LiveTask) -> float:
            """With no limit, the best guess is that it is halfway."""
            return deadline(task) if task.step.record.time else 2 * now - task.attempt.started_at

        def cost(node: Node) -> tuple[int, float, int]:
            soonest = self._room_at(node, line.shape.room, now, likely_end)
            return claims[node.name], soonest, self._floor.used[node.name].slots

        return {node.name: node for node in sorted(usable, key=cost)[: line.shape.nodes]}

    def _room_at(self, node: Node, need: Room, now: float, end: Callable[[LiveTask], float]) -> float:
        free, moment = self._floor.free(node), now
        for task in sorted(self._floor.tasks[node.name].values(), key=end):
            if free.holds(need):
                break
            free, moment = free.plus(task.step.room), max(now, end(task))
        return moment
