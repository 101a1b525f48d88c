"""The two cores, driven as the head drives them, with a clock that a test moves and a store of JSON."""

import random
from datetime import UTC, datetime

import msgspec

from controlplane.model.jobs import Dependency, Job, Span, Step
from controlplane.model.nodes import Drain, Facts, Node, Profile
from controlplane.model.records import Ending, JobRecord, Outcome, TaskRecord, Usage, User
from controlplane.model.settings import HeadSettings
from controlplane.roster.roster import DropNode, Now, Roster, SaveNode
from controlplane.scheduler import policies
from controlplane.scheduler.admission import admit
from controlplane.scheduler.effects import Deliver, Quarantine, Save, Start
from controlplane.scheduler.explain import why
from controlplane.scheduler.scheduler import Scheduler

MONDAY = datetime(2026, 1, 5, tzinfo=UTC).timestamp()
G = 2**30
POLICIES = {
    "random": policies.Random,
    "round-robin": policies.RoundRobin,
    "least-loaded": policies.LeastLoaded,
    "pack": policies.Pack,
    "data-local": policies.DataLocal,
}
encode, decode = msgspec.json.encode, msgspec.json.decode


def profile(slots=2, memory=8 * G, gpus=0, cpus=None, machine="x86_64", host="127.0.0.1", port=4000, **more):
    facts = Facts("Linux", "6.12.0", "#1 SMP", machine, cpus or slots, 2400, memory, gpus, None)
    return Profile(facts, host, port, slots, memory, tuple(map(str, range(gpus))), **more)


def step(name="main", tasks=1, **keys):
    return Step(name, ("true",), array=(Span(0, tasks - 1, 1),) if tasks > 1 else (), **keys)


class Bench:
    def __init__(self, nodes=0, slots=2, status=policies.slots_in_use, **settings):
        self.settings = HeadSettings(**settings)
        self.status = status
        self.time = MONDAY
        self.specs = {}
        self.saved = {Node: {}, Usage: {}, JobRecord: {}, TaskRecord: {}}
        self.restart()
        for number in range(1, nodes + 1):
            self.announce(f"n{number}", slots=slots)

    @property
    def now(self):
        return Now(self.time, self.time - MONDAY)

    # The store

    def stored(self, kind, key):
        return decode(self.saved[kind][key], type=kind)

    def all_stored(self, kind):
        return [self.stored(kind, key) for key in self.saved[kind]]

    def job(self, job):
        return self.stored(JobRecord, job)

    def task(self, job, position=0, step="main"):
        return self.stored(TaskRecord, (job, step, position))

    def tasks(self, job):
        return [self.stored(TaskRecord, key) for key in self.saved[TaskRecord] if key[0] == job]

    def finished(self, spec):
        others = {after.job for after in spec.after if after.job not in self.scheduler.jobs}
        return {job: self.job(job).state for job in others}

    def restart(self, lease_in_force=0.0):
        """From nothing but what was saved. Returns the effects."""
        self.time += 0.001
        self.roster = Roster(self.settings, self.all_stored(Node), lease_in_force, self.now)
        policy = POLICIES[self.settings.policy](self.status, random.Random(0))
        self.scheduler = Scheduler(self.settings, self.roster, policy, self.all_stored(Usage), {"slurm"})
        jobs = self.all_stored(JobRecord)
        live = [
            (job, self.specs[job.id], tasks)
            for job in jobs
            if (tasks := [task for task in self.tasks(job.id) if not task.state.final or task.silent_node])
            or not job.state.final
        ]
        self.scheduler.on_restart(live, {job.id: job.state for job in jobs}, self.time)
        return self.commit()

    def apply(self, effects):
        for effect in effects:
            match effect:
                case SaveNode(node):
                    self.saved[Node][node.name] = encode(node)
                case DropNode(name):
                    del self.saved[Node][name]
        return effects

    def commit(self):
        """Returns the effects that are left to perform."""
        others, records = [], {}
        for effect in self.scheduler.effects():
            match effect:
                case Save(TaskRecord() as task):
                    records[TaskRecord, (task.job, task.step, task.position)] = task
                case Save(JobRecord() as job):
                    records[JobRecord, job.id] = job
                case Save(usage):
                    records[Usage, usage.user] = usage
                case Quarantine(name, evidence):
                    self.apply(self.roster.on_drain(name, Drain("quarantine", evidence, self.time)))
                    others.append(effect)
                case _:
                    others.append(effect)
        for (kind, key), record in records.items():
            self.saved[kind][key] = encode(record)
        return others

    # Events

    def announce(self, name, **keys):
        return self.apply(self.roster.on_announce(name, profile(**keys), self.now))

    def drain(self, name, owner="admin", move=False):
        return self.apply(self.roster.on_drain(name, Drain(owner, "a reason", self.time, move)))

    def wait(self, seconds, silent=()):
        """Time passes in heartbeats, which all but the silent nodes send. Returns the roster's effects."""
        effects, end = [], self.time + seconds
        while self.time < end:
            self.time = min(end, self.time + self.settings.heartbeat)
            for name in self.roster.nodes.keys() - set(silent):
                effects += self.roster.on_heard(name, self.now)
            effects += self.roster.on_tick(self.now)
        return self.apply(effects)

    def accept(self, spec, user):
        record = admit(spec, len(self.specs) + 1, User(user, 1000), self.settings, self.time)
        self.scheduler.on_submit(record, spec, self.finished(spec), self.time)
        self.specs[record.id] = spec
        return record.id

    def submit(self, *steps, user="ann", after=(), priority=0, dispatcher=None, **keys):
        after = tuple(
            Dependency(*other) if isinstance(other, tuple) else Dependency(other) for other in after
        )
        job = self.accept(Job("job", "/home", steps or (step(**keys),), after, priority, dispatcher), user)
        self.commit()
        return job

    def retry(self, job):
        tasks = [task for task in self.tasks(job) if task.state != "succeeded"]
        spec = self.specs[job]
        self.scheduler.on_retry(self.job(job), spec, tasks, self.finished(spec), self.time)

    def cancel(self, job):
        self.scheduler.on_cancel(self.scheduler.jobs[job], "cancelled by ann", self.time)
        return self.commit()

    def schedule(self):
        """One pass. Returns the tasks that it started."""
        self.scheduler.schedule(self.time)
        return [effect.task for effect in self.commit() if isinstance(effect, Start)]

    def starts(self):
        """One pass. Returns the job of each task that it started."""
        return [task.record.job for task in self.schedule()]

    def running(self, job=None):
        return [task for task in self.scheduler.open.values() if job in (None, task.record.job)]

    def end(self, task, outcome=Outcome.SUCCEEDED, failure=None, silent_node=None):
        """Ends the attempt, and delivers its results."""
        self.time += 0.001
        self.scheduler.on_ended(task, Ending(Outcome(outcome)), self.time, silent_node)
        if any(isinstance(effect, Deliver) for effect in self.commit()):
            self.scheduler.on_delivered(task, (), failure, self.time)
            self.commit()

    def finish(self, job, outcome=Outcome.SUCCEEDED):
        for task in self.running(job):
            self.end(task, outcome)

    def why(self, job):
        return f"Job {job} {why(self.scheduler.placer, self.scheduler.jobs[job], self.time)}."
