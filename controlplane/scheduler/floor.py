"""What runs on each node, and which nodes could run what."""

import math
from collections import defaultdict

from controlplane.model.nodes import Node
from controlplane.roster.roster import Roster
from controlplane.scheduler.work import LiveTask, Room, Shape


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

    def capable(self, shape: Shape, now: float) -> list[Node]:
        """The nodes that could run it some day."""
        nodes = (self.roster.nodes[name] for name in sorted(self.roster.matches.of(shape.criteria)))
        return [
            node
            for node in nodes
            if self.roster.serves(node, shape.dispatcher)
            and capacity(node).holds(shape.room)
            and (shape.time or 0) <= self.roster.longest_window(node, now)
        ]

    def in_window(self, node: Node, shape: Shape, now: float) -> bool:
        return now + (shape.time or 0) <= self.roster.window(node, now)[1]

    def usable(self, shape: Shape, now: float) -> list[Node]:
        """The nodes that could run it now, if they were empty."""
        nodes = [
            node
            for node in self.capable(shape, now)
            if not self.roster.obstacle(node, now, shape.dispatcher) and self.in_window(node, shape, now)
        ]
        # A broken node is always free, so a task waits for another rather than go back to it.
        untried = [node for node in nodes if node.name not in shape.avoid]
        return untried if len(untried) >= shape.nodes else nodes
