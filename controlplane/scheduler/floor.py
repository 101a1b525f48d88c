"""What runs on each node, and which nodes could run what."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice

from controlplane.model.nodes import REIMAGE, Node
from controlplane.roster.roster import Roster
from controlplane.scheduler.work import LiveTask, Room, Shape

Suits = Callable[[Node], bool]


def capacity(node: Node) -> Room:
    return Room(node.profile.slots, node.profile.memory, len(node.profile.gpus))


def deadline(task: LiveTask) -> float:
    return task.attempt.started_at + (task.step.record.time or math.inf)


class Floor:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.tasks: defaultdict[str, dict[str, LiveTask]] = defaultdict(dict)  # by node, then by attempt
        self.used: defaultdict[str, Room] = defaultdict(Room)

    def occupy(self, task: LiveTask) -> None:
        for name in task.attempt.nodes:
            self.tasks[name][task.attempt.id] = task
            self.used[name] = self.used[name].plus(task.step.room)

    def vacate(self, task: LiveTask) -> None:
        for name in task.attempt.nodes:
            del self.tasks[name][task.attempt.id]
            self.used[name] = self.used[name].minus(task.step.room)

    def free(self, node: Node) -> Room:
        return capacity(node).minus(self.used[node.name])

    def free_gpus(self, node: Node) -> list[str]:
        taken = {
            gpu for task in self.tasks[node.name].values() for gpu in task.attempt.gpus.get(node.name, ())
        }
        return [gpu for gpu in node.profile.gpus if gpu not in taken]

    def vacant(self, now: float) -> list[Node]:
        """The nodes that take work now, if only a smoke job, and have a slot free, by name."""
        nodes = [
            node
            for name, node in self.roster.nodes.items()
            if self.used[name].slots < node.profile.slots
            and (REIMAGE in node.drains or (node.engine is None and not self.roster.obstacle(node, now)))
        ]
        return sorted(nodes, key=lambda node: node.name)

    def capable(self, shape: Shape, now: float) -> Iterator[Node]:
        """The nodes that could run it some day."""
        nodes = (self.roster.nodes[name] for name in self.roster.matches.of(shape.criteria))
        return (node for node in nodes if self._offers(node, shape) and self.ever_in_window(node, shape, now))

    def ever_in_window(self, node: Node, shape: Shape, now: float) -> bool:
        """Nothing starts at the instant that a window opens, so a limit of its whole length is too long."""
        return (shape.time or 0) < self.roster.longest_window(node, now)

    def in_window(self, node: Node, shape: Shape, now: float) -> bool:
        return now + (shape.time or 0) <= self.roster.window(node, now)[1]

    def suitability(self, shape: Shape, now: float) -> Suits | None:
        """The test of whether a node could run it now, if it were empty. None if too few pass it."""
        matching, avoided = self.roster.matches.of(shape.criteria), shape.avoid

        def suits(node: Node) -> bool:
            return (
                node.name in matching
                and node.name not in avoided
                and self._offers(node, shape)
                and not self.roster.obstacle(node, now, shape.dispatcher, shape.passes)
                and self.in_window(node, shape, now)
            )

        def enough() -> bool:
            passing = filter(suits, map(self.roster.nodes.__getitem__, matching))
            return next(islice(passing, shape.nodes - 1, None), None) is not None

        # A broken node is always free, so a task waits for another rather than go back to it.
        if enough():
            return suits
        avoided = frozenset()
        return suits if shape.avoid and enough() else None

    def _offers(self, node: Node, shape: Shape) -> bool:
        return self.roster.serves(node, shape.dispatcher, shape.passes) and capacity(node).holds(shape.room)
