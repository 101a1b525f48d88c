"""One scheduling pass: who goes next, and where."""

import heapq
from collections import Counter
from collections.abc import Iterator, Set

from controlplane.model.nodes import Node
from controlplane.model.settings import HeadSettings
from controlplane.scheduler.floor import Floor
from controlplane.scheduler.policies import Candidate, Policy, Request
from controlplane.scheduler.queue import Entry, Line, Queue, Turns
from controlplane.scheduler.reservations import Reservations
from controlplane.scheduler.shares import Shares
from controlplane.scheduler.work import Shape

# Of one user's tasks, at once. Slurm's default limit for a whole cluster is 10,000.
HANDED_OVER = 1000

Placed = tuple[Entry, list[Node]]


class Placer:
    def __init__(
        self, settings: HeadSettings, floor: Floor, shares: Shares, policy: Policy, engines: Set[str]
    ) -> None:
        """`engines` are the dispatchers that place tasks by themselves."""
        self.user_slots = settings.user_slots
        self.floor = floor
        self.shares = shares
        self.engines = engines
        self.queue = Queue()
        self.reservations = Reservations(floor)
        self.handed_over: Counter[str] = Counter()
        self._policy = policy

    def place(self, now: float) -> Iterator[Placed]:
        """The caller starts each task before it asks for the next."""
        lines = self.queue.lines()
        self.reservations.review(now)
        yield from self._hand_over(lines)

        roster = self.floor.roster
        vacant = {
            name for name, node in roster.nodes.items() if self.floor.used[name].slots < node.profile.slots
        }
        usable: dict[Shape, list[Node]] = {}
        weights = self.shares.weights(lines, now)
        turns = {
            user: Turns(line for line in own if line.shape.dispatcher not in self.engines)
            for user, own in lines.items()
        }
        users = sorted((self.shares.rank(user, weight), user) for user, weight in weights.items())
        while users and vacant:
            _, user = heapq.heappop(users)
            for line, entry in turns[user]:
                if line.shape not in usable:
                    usable[line.shape] = self.floor.usable(line.shape, now)
                if len(usable[line.shape]) < line.shape.nodes:
                    continue
                if self.over_cap(user, line.shape):
                    # Their younger tasks wait too, or this one might never get under the cap.
                    for own in lines[user]:
                        self.reservations.release(own)
                    break
                nodes = self._fit(
                    line, entry, [node for node in usable[line.shape] if node.name in vacant], now
                )
                if not nodes:
                    self.reservations.reserve(line, usable[line.shape], now)
                    continue
                yield entry, nodes
                self.reservations.release(line)
                vacant -= {node.name for node in nodes if self.floor.free(node).slots <= 0}
                turns[user].offer(line)
                heapq.heappush(users, (self.shares.rank(user, weights[user]), user))
                break

    def over_cap(self, user: str, shape: Shape) -> bool:
        in_use = self.shares.slots[user]
        # A task that was accepted before the cap was lowered below its size still runs, alone.
        return bool(self.user_slots and in_use and in_use + shape.nodes * shape.room.slots > self.user_slots)

    def _hand_over(self, lines: dict[str, list[Line]]) -> Iterator[Placed]:
        for user, own in lines.items():
            turns = Turns(line for line in own if line.shape.dispatcher in self.engines)
            for line, entry in turns:
                if self.handed_over[user] >= HANDED_OVER:
                    break
                yield entry, []
                turns.offer(line)

    def _fit(self, line: Line, entry: Entry, vacant: list[Node], now: float) -> list[Node]:
        shape, roster = line.shape, self.floor.roster
        fitting = [
            Candidate(
                node.name, node.profile, self.floor.used[node.name].slots, roster.pulses[node.name].load
            )
            for node in vacant
            if self.floor.free(node).holds(shape.room) and not self.reservations.in_the_way(line, node, now)
        ]
        if len(fitting) < shape.nodes:
            return []
        request = Request(line.user, entry.step.spec, entry.position)
        chosen = []
        for _ in range(shape.nodes):
            plain = [] if shape.room.gpus else [node for node in fitting if not node.profile.gpus]
            choice = self._policy.choose(request, plain or fitting)
            fitting = [node for node in fitting if node is not choice]
            chosen.append(roster.nodes[choice.name])
        return chosen
