"""The nodes that have room, kept current through one pass so that a start does not weigh each anew."""

import heapq
from collections.abc import Callable, Iterable, Mapping

from controlplane.model.nodes import Node
from controlplane.scheduler.floor import Floor, Suits
from controlplane.scheduler.policies import Candidate
from controlplane.scheduler.work import Shape


class Vacancies:
    def __init__(self, floor: Floor, now: float) -> None:
        self._floor = floor
        self._nodes = {node.name: node for node in floor.vacant(now)}
        self._changed: list[Node] = []
        # With how many of those changes each has seen.
        self._fitting: dict[Shape, tuple[dict[str, Candidate], int]] = {}
        self._ranked: dict[Shape, tuple[list[tuple[bool, float, str, int]], int]] = {}

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def update(self, nodes: Iterable[Node]) -> None:
        """A task has started on these."""
        for node in nodes:
            self._changed.append(node)
            if self._floor.free(node).slots <= 0:
                del self._nodes[node.name]

    def fitting(self, shape: Shape, suits: Suits) -> Mapping[str, Candidate]:
        """In the order of their names."""
        if shape in self._fitting:
            fitting, seen = self._fitting[shape]
            unsure = [node for node in self._changed[seen:] if node.name in fitting]
        else:
            fitting, unsure = {}, list(filter(suits, self._nodes.values()))
        for node in unsure:
            if self._floor.free(node).holds(shape.room):
                busy, load = self._floor.used[node.name].slots, self._floor.roster.pulses[node.name].load
                fitting[node.name] = Candidate(node.name, node.profile, busy, load)
            else:
                fitting.pop(node.name, None)
        self._fitting[shape] = fitting, len(self._changed)
        return fitting

    def best(self, shape: Shape, rank: Callable[[Candidate], float]) -> Node:
        """Of those that `fitting` has just given, the lowest in rank. Nodes with GPUs come last."""
        fitting, changes = self._fitting[shape]
        heap, seen = self._ranked.get(shape, ([], None))
        for name in fitting if seen is None else {node.name for node in self._changed[seen:]}:
            if node := fitting.get(name):
                heapq.heappush(heap, (bool(node.profile.gpus), rank(node), name, node.busy))
        self._ranked[shape] = heap, changes
        while True:
            _, _, name, busy = heap[0]
            if name in fitting and fitting[name].busy == busy:
                return self._nodes[name]
            heapq.heappop(heap)
