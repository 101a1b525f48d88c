"""What a simulation knows by itself, and the rules that it holds the cores to, with none of their logic."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from controlplane.model.nodes import Profile

# The first 40 minutes of each hour.
HOURS = ", ".join(f"{hour}:00-{hour}:40" for hour in range(24))
WINDOW = 2400
CRITERIA = {
    "cpus>=3": lambda machine: machine.profile.facts.cpus >= 3,
    "machine=x86*": lambda machine: machine.profile.facts.machine == "x86_64",
    "rack=a": lambda machine: machine.profile.labels.get("rack") == "a",
    "name!=n1": lambda machine: machine.name != "n1",
}


@dataclass
class Machine:
    name: str
    profile: Profile
    heard: float
    talking: bool = True  # to the head
    shunned: bool = False  # the head has had reason to give it no work since its last word
    leaving: bool = False
    bars: set = field(default_factory=set)  # drains, the blacklist, another engine

    def could_run(self, step, limit):
        offered = self.profile
        return (
            step.slots <= offered.slots
            and step.memory <= offered.memory
            and step.gpus <= len(offered.gpus)
            and all(CRITERIA[criterion](self) for criterion in step.require)
            and not (offered.hours and (limit or 0) >= WINDOW)
        )

    def takes_work(self, limit, now):
        in_hours = not self.profile.hours or (now % 3600 < WINDOW >= now % 3600 + (limit or 0))
        return in_hours and not (self.shunned or self.leaving or self.bars)


@dataclass
class Run:
    """An attempt."""

    id: str
    job: int
    step: object
    position: int
    nodes: tuple
    gpus: dict
    restartable: bool
    ends_at: float

    @property
    def task(self):
        return self.job, self.step.name, self.position


@dataclass
class Order:
    """A job."""

    user: str
    spec: object
    limits: dict  # by step
    cancelled: bool = False
    ended_as: set = field(default_factory=set)  # it may end more than once

    @property
    def foreign(self):
        return self.spec.dispatcher == "slurm"


class Model:
    def __init__(self, settings):
        self.settings = settings
        self.machines = {}
        self.orders = {}
        self.runs = {}
        self.ghosts = {}  # given up, but still on a silent machine
        self.succeeded = set()  # tasks whose program has
        self.done = defaultdict(set)  # those that were delivered too, by job and step
        self.failures = Counter()  # by task

    def runs_on(self, name):
        return [run for run in self.runs.values() if name in run.nodes]

    def slots_of(self, user):
        own = (
            run
            for run in self.runs.values()
            if (order := self.orders[run.job]).user == user and not order.foreign
        )
        return sum(len(run.nodes) * run.step.slots for run in own)

    def running_of(self, job, step):
        return sum(run.job == job and run.step is step for run in self.runs.values())

    def feasible(self, job):
        order = self.orders[job]
        return order.foreign or all(
            sum(machine.could_run(step, order.limits[step.name]) for machine in self.machines.values())
            >= step.nodes
            for step in order.spec.steps
        )

    def start(self, run, now):
        self._check_turn(run)
        order, step = self.orders[run.job], run.step
        if not order.foreign:
            in_use, cap = self.slots_of(order.user), self.settings.user_slots
            assert not cap or in_use + step.nodes * step.slots <= cap, "over the user's cap"
            assert len(set(run.nodes)) == step.nodes, "not all its nodes"
        for machine in map(self.machines.get, run.nodes):
            assert machine.could_run(step, order.limits[step.name]), "on an unsuitable node"
            assert machine.takes_work(order.limits[step.name], now), "on an excluded node"
        self.occupy(run)

    def occupy(self, run):
        self.runs[run.id] = run
        for name in run.nodes:
            offered, here = self.machines[name].profile, self.runs_on(name)
            assert sum(other.step.slots for other in here) <= offered.slots, "too many slots"
            assert not run.step.memory or sum(other.step.memory for other in here) <= offered.memory, (
                "too much memory"
            )
            own = set(run.gpus.get(name, ()))
            assert len(own & set(offered.gpus)) == run.step.gpus, "not its GPUs"
            assert not any(own & set(other.gpus.get(name, ())) for other in here if other is not run), (
                "a shared GPU"
            )
        assert self.running_of(run.job, run.step) <= (run.step.throttle or 10**9), "over the throttle"

    def _check_turn(self, run):
        order = self.orders[run.job]
        assert not order.cancelled, "started after its cancellation"
        assert run.position < run.step.size, "a task that was never asked for"
        assert run.task not in self.succeeded, "run again after its success"
        copies = [*self.runs.values(), *(ghost for ghost in self.ghosts.values() if not ghost.restartable)]
        assert all(other.task != run.task for other in copies), "twice at once"
        default = 0 if run.step.in_place and not run.step.checkpoint else self.settings.retries
        assert self.failures[run.task] <= (default if run.step.retries is None else run.step.retries), (
            "too often"
        )
        for name in run.step.after:
            assert len(self.done[run.job, name]) == order.spec.step(name).size, "before an earlier step"
        for after in order.spec.after:
            good = {"success": {"succeeded"}, "failure": {"failed", "cancelled"}}.get(after.on)
            ended_as = self.orders[after.job].ended_as
            assert ended_as & good if good else ended_as, "before an earlier job"
