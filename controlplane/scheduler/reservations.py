"""Reservations for blocked tasks, and the backfill that cannot delay them.

A blocked line reserves nodes until one of its tasks starts. Two lines may reserve one node: the later then
respects the earlier, so the oldest reservation always comes through.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from itertools import islice, takewhile

from controlplane.model.nodes import Node
from controlplane.scheduler.floor import Floor, Suits, deadline
from controlplane.scheduler.queue import Entry, Line
from controlplane.scheduler.work import LiveTask, Room

PER_USER = 8
# Behind a task with no time limit the choice of nodes is a guess, and is made again. The wait doubles each
# time, so that in the end it outlasts what runs on the chosen nodes.
FIRST_RETHINK = 600.0
# Working out when a node has room is slow, so it is done only for the emptiest: this many more than needed.
SHORTLIST = 64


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

    def of(self, user: str) -> list[Line]:
        return [line for line in self.held if line.user == user]

    def review(self, now: float) -> None:
        """Drop those that are no longer wanted, and move those whose nodes no longer serve."""
        known = self._floor.roster.nodes
        for line, reservation in list(self.held.items()):
            if not (line.front() and (suits := self._floor.suitability(line.shape, now))):
                self.release(line)
            elif not all(known.get(name) is node and suits(node) for name, node in reservation.nodes.items()):
                reservation.nodes = self._choose(line, suits, now)
            elif now >= reservation.rethink_at and self.start(line, now) == math.inf:
                reservation.nodes = self._choose(line, suits, now)
                reservation.rethink_at = now + (now - reservation.made_at)

    def reserve(self, line: Line, entry: Entry, suits: Suits, now: float) -> None:
        """At a user's limit, a line takes over from the one whose turn comes last."""
        if line in self.held:
            return
        if len(own := self.of(line.user)) >= PER_USER:
            fronts = {other: other.front() or entry for other in own}
            last = max(fronts, key=fronts.__getitem__)
            if fronts[last] <= entry:
                return
            self.release(last)
        self.held[line] = Reservation(self._choose(line, suits, now), now, now + FIRST_RETHINK)

    def start(self, line: Line, now: float) -> float:
        """When the time limits promise room on all its nodes. Infinite where they promise nothing."""
        return max(
            self._room_at(node, line.shape.room, now, deadline) for node in self.held[line].nodes.values()
        )

    def in_the_way(self, line: Line, nodes: Set[str], now: float) -> dict[str, Line]:
        """Of these nodes, those where the line's task could delay an earlier reservation, and whose."""
        found: dict[str, Line] = {}
        for other in self._before(line):
            reserved = self.held[other].nodes
            shared = [node for name, node in reserved.items() if name in nodes and name not in found]
            if shared and _outlasts(line, start := self.start(other, now), now):
                for node in shared:
                    if not self._free_at(node, start).minus(other.shape.room).holds(line.shape.room):
                        found[node.name] = other
        return found

    def slots_kept(self, line: Line, now: float) -> int:
        """What a task of this line must leave of its owner's cap, for their earlier reservations."""
        own = (other for other in self._before(line) if other.user == line.user)
        return max(
            (other.shape.slots for other in own if _outlasts(line, self.start(other, now), now)), default=0
        )

    def _before(self, line: Line) -> Iterator[Line]:
        return takewhile(lambda other: other is not line, self.held)

    def _free_at(self, node: Node, moment: float) -> Room:
        """An infinite moment is an unknown one, which may be the next."""
        free = self._floor.free(node)
        for task in self._floor.tasks[node.name].values():
            if deadline(task) <= moment < math.inf:
                free = free.plus(task.step.room)
        return free

    def _choose(self, line: Line, suits: Suits, now: float) -> dict[str, Node]:
        claims = Counter(
            name for other, held in self.held.items() if other is not line for name in held.nodes
        )

        def likely_end(task: LiveTask) -> float:
            """With no limit, the best guess is that it is halfway."""
            return deadline(task) if task.step.record.time else 2 * now - task.attempt.started_at

        def crowding(node: Node) -> tuple[int, int, str]:
            return claims.get(node.name, 0), self._floor.used[node.name].slots, node.name

        def cost(node: Node) -> tuple[int, float]:
            return claims[node.name], self._room_at(node, line.shape.room, now, likely_end)

        suitable = filter(suits, sorted(self._floor.roster.nodes.values(), key=crowding))
        shortlist = islice(suitable, line.shape.nodes + SHORTLIST)
        return {node.name: node for node in sorted(shortlist, key=cost)[: line.shape.nodes]}

    def _room_at(self, node: Node, need: Room, now: float, end: Callable[[LiveTask], float]) -> float:
        free, moment = self._floor.free(node), now
        for task in sorted(self._floor.tasks[node.name].values(), key=end):
            if free.holds(need):
                break
            free, moment = free.plus(task.step.room), max(now, end(task))
        return moment


def _outlasts(line: Line, start: float, now: float) -> bool:
    """Whether a task of the line that starts now may still run when a reservation comes due."""
    return not now + (line.shape.time or math.inf) <= start < math.inf
