"""Unfinished jobs as the scheduler holds them: each stored record, with its specification and its links."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from controlplane.model.jobs import Dependency, Job, Step
from controlplane.model.records import Attempt, JobRecord, State, StepRecord, TaskRecord
from controlplane.roster.criteria import parse_criterion
from controlplane.roster.matches import Criteria


class Room(Struct, frozen=True):
    """An amount of one node."""

    slots: int = 0
    memory: int = 0
    gpus: int = 0

    def plus(self, other: Room) -> Room:
        return Room(self.slots + other.slots, self.memory + other.memory, self.gpus + other.gpus)

    def minus(self, other: Room) -> Room:
        return Room(self.slots - other.slots, self.memory - other.memory, self.gpus - other.gpus)

    def holds(self, need: Room) -> bool:
        """A shortfall of something that `need` has no use for is no hindrance."""
        return (
            self.slots >= need.slots
            and (not need.memory or self.memory >= need.memory)
            and (not need.gpus or self.gpus >= need.gpus)
        )


class Shape(NamedTuple):
    """All that decides where a task fits. When one task of a shape is blocked, so are the rest."""

    dispatcher: str
    nodes: int
    room: Room
    time: float | None
    criteria: Criteria
    avoid: frozenset[str] = frozenset()
    passes: frozenset[str] = frozenset()

    @property
    def slots(self) -> int:
        return self.nodes * self.room.slots


class LiveJob:
    def __init__(self, record: JobRecord, spec: Job) -> None:
        self.record = record
        self.spec = spec
        self.awaited: set[Dependency] = set()
        self.steps = {
            step.name: LiveStep(self, step, record.steps[step.name], order)
            for order, step in enumerate(spec.steps)
        }

    @property
    def tasks(self) -> list[LiveTask]:
        return [task for step in self.steps.values() for task in step.tasks.values()]


@dataclass(eq=False, slots=True)
class LiveStep:
    job: LiveJob
    spec: Step
    record: StepRecord
    order: int
    tasks: dict[int, LiveTask] = field(default_factory=dict)  # opened and unfinished
    released: bool = False  # to the queue
    open_attempts: int = 0
    held: list[LiveTask | None] = field(default_factory=list)  # back from the queue, by the throttle
    room: Room = field(init=False)

    def __post_init__(self) -> None:
        self.room = Room(self.spec.slots, self.spec.memory, self.spec.gpus)

    @property
    def has_unopened(self) -> bool:
        return self.record.opened < self.record.size and self.record.verdict is None

    @property
    def throttled(self) -> bool:
        return self.spec.throttle is not None and self.open_attempts >= self.spec.throttle

    def shape(self, task: LiveTask | None = None) -> Shape:
        criteria = frozenset(map(parse_criterion, self.spec.require))
        avoid = frozenset(task.record.failed_on if task else ())
        job = self.job.record
        return Shape(
            job.dispatcher, self.spec.nodes, self.room, self.record.time, criteria, avoid, job.passes
        )


@dataclass(eq=False, slots=True)
class LiveTask:
    step: LiveStep
    record: TaskRecord

    def __str__(self) -> str:
        return f"task {self.name} of job {self.record.job}"

    @property
    def job(self) -> LiveJob:
        return self.step.job

    @property
    def name(self) -> str:
        return self.step.spec.task_name(self.record.position)

    @property
    def attempt(self) -> Attempt:
        """The latest."""
        return self.record.attempts[-1]

    @property
    def wants_attempt(self) -> bool:
        return self.record.state is State.WAITING and self.record.open_attempt is None

    def become(self, state: State) -> None:
        counts = self.step.record.counts
        counts[self.record.state] -= 1
        counts[state] = counts.get(state, 0) + 1
        self.record.state = state
        if state.final:
            self.step.tasks.pop(self.record.position, None)
        else:
            self.step.tasks[self.record.position] = self
