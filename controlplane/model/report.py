"""How the cluster was used over a period. Everyone may see all of it. Durations are in seconds."""

from msgspec import Struct

from controlplane.model.records import State


class Bar(Struct):
    """How many lasted at least `least`, and less than the next bar's."""

    least: float
    count: int


class Times(Struct):
    count: int
    mean: float | None
    median: float | None
    longest: float | None
    histogram: list[Bar]


class UserUse(Struct):
    name: str
    jobs: int = 0
    attempts: int = 0
    slot_time: float = 0.0
    share: float = 0.0  # of all users' slot time


class NodeUse(Struct):
    name: str
    slots: int | None  # as it is now; None once it is forgotten
    attempts: int
    slot_time: float
    use: float | None  # the part of its slots' time that was taken
    busy: list[float]  # the mean of its busy slots, in each of the period's equal intervals


class Report(Struct):
    cluster: str
    since: float
    until: float
    jobs: dict[State, int]
    job_time: Times
    task_time: Times
    job_wait: Times
    task_wait: Times
    users: list[UserUse]
    nodes: list[NodeUse]
