"""One scheduling pass: who goes next, and where."""

import heapq
from collections import Counter
from collections.abc import Iterator, Set
from itertools import chain, islice

from controlplane.model.nodes import Node
from controlplane.model.settings import HeadSettings
from controlplane.scheduler.floor import Floor, Suits
from controlplane.scheduler.policies import Candidate, Policy, Ranking, Request
from controlplane.scheduler.queue import Entry, Line, Lines, Queue
from controlplane.scheduler.reservations import Reservations
from controlplane.scheduler.shares import Shares
from controlplane.scheduler.vacancies import Vacancies
from controlplane.scheduler.work import Shape

# Of one user's tasks, at once. Slurm's default limit for a whole cluster is 10,000.
HANDED_OVER = 1000
# The head hears nobody during a pass, so a pass is bounded. The next one, within a second, goes on.
STARTS_PER_PASS = 1000
# How many of a user's blocked lines a pass looks behind.
BACKFILL_DEPTH = 200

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
        self.queue = Queue(engines)
        self.reservations = Reservations(floor)
        self.handed_over: Counter[str] = Counter()
        self._policy = policy

    def place(self, now: float) -> Iterator[Placed]:
        """The caller starts each task before it asks for the next."""
        self.queue.rewind()
        self.reservations.review(now)
        return chain(self._hand_over(), islice(self._share_out(now), STARTS_PER_PASS))

    def over_cap(self, user: str, shape: Shape, kept: int = 0) -> bool:
        taken = self.shares.slots[user] + kept
        # A task that was accepted before the cap was lowered below its size still runs, alone.
        return bool(self.user_slots and taken and taken + shape.slots > self.user_slots)

    def yields_cap(self, line: Line, now: float) -> bool:
        """Whether its task would take what one of the owner's blocked tasks needs of the cap."""
        kept = self.reservations.slots_kept(line, now) if self.user_slots else 0
        return bool(kept) and self.over_cap(line.user, line.shape, kept)

    def _hand_over(self) -> Iterator[Placed]:
        for user, lines in self.queue.to_hand_over.items():
            while self.handed_over[user] < HANDED_OVER and (first := lines.first()):
                yield first[1], []

    def _share_out(self, now: float) -> Iterator[Placed]:
        waiting = self.queue.to_place
        if not (waiting and (vacancies := Vacancies(self.floor, now))):
            return
        weights = self.shares.weights(waiting, now)
        offers = {user: self._startable(lines, vacancies, now) for user, lines in waiting.items()}
        users = sorted((self.shares.rank(user, weight), user) for user, weight in weights.items())
        while users and vacancies:
            _, user = heapq.heappop(users)
            if placed := next(offers[user], None):
                yield placed
                vacancies.update(placed[1])
                heapq.heappush(users, (self.shares.rank(user, weights[user]), user))

    def _startable(self, lines: Lines, vacancies: Vacancies, now: float) -> Iterator[Placed]:
        """One user's tasks that can start, in their order. Those that are blocked reserve on the way."""
        blocked = 0
        while blocked < BACKFILL_DEPTH and (first := lines.first()):
            line, entry = first
            if not (suits := self.floor.suitability(line.shape, now)):
                lines.skip()
            elif self.over_cap(line.user, line.shape):
                # Their younger tasks wait too, or this one might never get under the cap.
                for own in self.reservations.of(line.user):
                    if (front := own.front()) and front >= entry:
                        self.reservations.release(own)
                return
            elif self.yields_cap(line, now):
                self.reservations.release(line)
                lines.skip()
                blocked += 1
            elif nodes := self._choose(line, entry, suits, vacancies, now):
                self.reservations.release(line)
                yield entry, nodes
            else:
                self.reservations.reserve(line, entry, suits, now)
                lines.skip()
                blocked += 1

    def _choose(self, line: Line, entry: Entry, suits: Suits, vacancies: Vacancies, now: float) -> list[Node]:
        fitting = vacancies.fitting(line.shape, suits)
        reserved = self.reservations.in_the_way(line, fitting.keys(), now)
        if len(fitting) - len(reserved) < line.shape.nodes:
            return []
        if isinstance(self._policy, Ranking) and line.shape.nodes == 1 and not reserved:
            return [vacancies.best(line.shape, self._policy.rank)]
        request = Request(line.user, entry.step.spec, entry.position)
        left = [node for name, node in fitting.items() if name not in reserved]
        chosen: list[Candidate] = []
        for _ in range(line.shape.nodes):
            if chosen:
                left.remove(chosen[-1])
            chosen.append(
                self._policy.choose(request, [node for node in left if not node.profile.gpus] or left)
            )
        return [self.floor.roster.nodes[node.name] for node in chosen]
