"""Adding up the stored history, a task at a time. Memory grows with nodes and users, and not with tasks."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate

from controlplane.head.store import Store
from controlplane.model.records import Attempt, JobRecord, State, TaskRecord
from controlplane.model.report import Bar, NodeUse, Report, Times, UserUse

INTERVALS = 240
PRECISION = 0.001  # of a median
BAR_EDGES = (
    *(0, 0.1, 0.3, 1, 2, 3, 5, 7, 10, 15, 20, 30, 45),
    *(60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 4, 8, 12, 24, 48, 96, 168)),
)
# What was cancelled says nothing of how long work takes.
RAN_TO_ITS_END = (State.SUCCEEDED, State.FAILED)


def make_report(
    store: Store, cluster: str, slots: Mapping[str, int], now: float, last: float | None
) -> Report:
    """Of the `last` seconds, or else of the time that the stored jobs span. `slots` has each node's."""
    since, until = (now - last, now) if last else _span(store.jobs(-math.inf), now)
    tally = Tally(since, until)
    for job, spec in store.history(since):
        tally.add_job(job)
        for step in spec.steps:
            for task in store.tasks(job.id, step.name):
                tally.add_task(task, job.owner.name, step.slots)
    return tally.report(cluster, slots)


def _span(jobs: Iterable[JobRecord], now: float) -> tuple[float, float]:
    since, until = now, -math.inf
    for job in jobs:
        since, until = min(since, job.submitted_at), max(until, job.finished_at or now)
    return since, max(since, until)


class Durations:
    """Values within PRECISION of each other share a bucket, so there are never more than some 20,000."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._sums: defaultdict[int, float] = defaultdict(float)
        self._bars: Counter[int] = Counter()
        self._longest = 0.0

    def add(self, seconds: float) -> None:
        seconds = max(0.0, seconds)  # the clock may have been set back
        bucket = int(math.log1p(seconds * 1000) / PRECISION)
        self._counts[bucket] += 1
        self._sums[bucket] += seconds
        self._bars[bisect_right(BAR_EDGES, seconds) - 1] += 1
        self._longest = max(self._longest, seconds)

    def times(self) -> Times:
        if not (count := self._counts.total()):
            return Times(0, None, None, None, [])
        buckets = sorted(self._counts)
        reached = list(accumulate(self._counts[bucket] for bucket in buckets))
        middle = [buckets[bisect_right(reached, rank)] for rank in ((count - 1) // 2, count // 2)]
        median = sum(self._sums[bucket] / self._counts[bucket] for bucket in middle) / 2
        bars = [Bar(BAR_EDGES[bar], self._bars[bar]) for bar in range(min(self._bars), max(self._bars) + 1)]
        return Times(count, sum(self._sums.values()) / count, median, self._longest, bars)


class Load:
    """One node's busy slots, kept as their changes, so that a long attempt costs no more than a short one."""

    def __init__(self) -> None:
        self.attempts = 0
        self.slot_time = 0.0
        self._changes = [0.0] * (INTERVALS + 2)

    def change(self, moment: float, slots: int) -> None:
        """`moment` counts in intervals. The one that it falls in gets its share of the change."""
        interval, part = divmod(moment, 1)
        self._changes[int(interval)] += slots * (1 - part)
        self._changes[int(interval) + 1] += slots * part

    def busy(self) -> list[float]:
        return [abs(round(level, 3)) for level in accumulate(self._changes[:INTERVALS])]


class Tally:
    def __init__(self, since: float, until: float) -> None:
        self._since, self._until = since, until
        self._jobs = dict.fromkeys(State, 0)
        self._job_time, self._task_time = Durations(), Durations()
        self._job_wait, self._task_wait = Durations(), Durations()
        self._users: dict[str, UserUse] = {}
        self._nodes: defaultdict[str, Load] = defaultdict(Load)

    def add_job(self, job: JobRecord) -> None:
        self._jobs[job.state] += 1
        self._users.setdefault(job.owner.name, UserUse(job.owner.name)).jobs += 1
        if job.started_at is None:
            return
        if job.started_at >= self._since:
            self._job_wait.add(job.started_at - job.submitted_at)
        if job.finished_at and job.state in RAN_TO_ITS_END:
            self._job_time.add(job.finished_at - job.submitted_at)

    def add_task(self, task: TaskRecord, user: str, slots: int) -> None:
        # An attempt with no nodes only stood in another engine's queue.
        if not (attempts := [attempt for attempt in task.attempts if attempt.nodes]):
            return
        if attempts[0].started_at >= self._since:
            self._task_wait.add(attempts[0].started_at - task.ready_at)
        if task.finished_at and task.finished_at >= self._since and task.state in RAN_TO_ITS_END:
            self._task_time.add(sum(self._end(attempt) - attempt.started_at for attempt in attempts))
        for attempt in attempts:
            self._add_attempt(attempt, self._users[user], slots)

    def _end(self, attempt: Attempt) -> float:
        return attempt.finished_at or self._until

    def _add_attempt(self, attempt: Attempt, user: UserUse, slots: int) -> None:
        start, end = max(attempt.started_at, self._since), min(self._end(attempt), self._until)
        if start > end:
            return
        user.attempts += 1
        user.slot_time += (end - start) * slots * len(attempt.nodes)
        for name in attempt.nodes:
            load = self._nodes[name]
            load.attempts += 1
            load.slot_time += (end - start) * slots
            if start < end:
                for moment, change in ((start, slots), (end, -slots)):
                    load.change((moment - self._since) / (self._until - self._since) * INTERVALS, change)

    def report(self, cluster: str, slots: Mapping[str, int]) -> Report:
        users = sorted(self._users.values(), key=lambda user: (-user.slot_time, user.name))
        total = sum(user.slot_time for user in users)
        for user in users:
            user.share = user.slot_time / total if total else 0.0
        names = sorted({*slots, *self._nodes}, key=_naturally)
        return Report(
            cluster=cluster,
            since=self._since,
            until=self._until,
            jobs=self._jobs,
            job_time=self._job_time.times(),
            task_time=self._task_time.times(),
            job_wait=self._job_wait.times(),
            task_wait=self._task_wait.times(),
            users=users,
            nodes=[self._node(name, slots.get(name)) for name in names],
        )

    def _node(self, name: str, slots: int | None) -> NodeUse:
        load, offered = self._nodes[name], (slots or 0) * (self._until - self._since)
        use = load.slot_time / offered if offered else None
        return NodeUse(name, slots, load.attempts, load.slot_time, use, load.busy())


def _naturally(name: str) -> str:
    """n2 before n10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name)
