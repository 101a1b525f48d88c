"""One random history of a small cluster: a storm of events and faults, and then a calm in which all must end.

python -m tests.scheduler.simulation FIRST LAST runs those seeds.
"""

import random
import re
import sys
from collections import Counter

from msgspec.structs import replace

from controlplane.model.errors import BadInput, MusterError
from controlplane.model.jobs import Dependency, Job
from controlplane.model.nodes import Ban, Liveness, Node
from controlplane.model.records import Ending, JobRecord, Outcome, State, TaskRecord
from controlplane.scheduler.effects import Deliver, Quarantine, Start
from controlplane.scheduler.retries import patience
from controlplane.scheduler.work import LiveJob
from tests.scheduler.bench import POLICIES, Bench, G, encode, profile, step
from tests.scheduler.model import CRITERIA, HOURS, Machine, Model, Order, Run

USERS = ("ann", "bob", "cy")
HEARTBEAT, LEASE = 60.0, 150.0
CALM_ROUNDS = 1500
# fmt: off
WEIGHTS = {
    "submit": 12, "end": 16, "deliver": 12, "time_passes": 8, "cancel": 2, "retry": 3, "extend": 1,
    "withdraw": 1, "report": 2, "engine_places": 2, "join": 1, "go_silent": 3, "come_back": 4, "reboot": 1,
    "leave": 0.5, "forget": 1, "bar": 2, "unbar": 3, "restart": 2,
}
# fmt: on


class Simulation:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.bench = Bench(
            heartbeat=HEARTBEAT,
            lease=LEASE,
            half_life=3600.0,
            policy=self.pick(POLICIES),
            user_slots=self.pick([None, None, 3, 4]),
            default_time=self.pick([None, None, 400.0]),
            retries=self.pick([0, 1, 3]),
            quarantine_after=self.pick([1, 2]),
        )
        self.model = Model(self.bench.settings)
        self.deliveries = {}  # by attempt
        self.over = set()  # jobs
        self.counted = {}
        self.story = []
        self.seen = Counter()
        for _ in range(self.chance.randint(1, 4)):
            self.join()

    @property
    def scheduler(self):
        return self.bench.scheduler

    @property
    def roster(self):
        return self.bench.roster

    def pick(self, choices):
        choices = list(choices)
        return self.chance.choice(choices) if choices else None

    def now_and_then(self, odds):
        return self.chance.random() < odds

    def storm(self, events):
        for event in self.chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=events):
            self.story.append(event)
            self.bench.time += 0.01
            getattr(self, event)()
            self.perform(self.bench.commit())
            if self.now_and_then(0.8):
                self.schedule()
            self.check()

    def calm(self, stream):
        """With `stream`, small jobs keep coming, so that some always wait."""
        self.story.append("calm")
        for machine in list(self.model.machines.values()):
            self.hello(machine, leaving=False)
            for bar in sorted(machine.bars):
                self.lift(machine, bar)
        for job in list(self.scheduler.jobs):
            if not self.model.feasible(job):
                self.cancel(job)
        awaited, small = set(self.model.orders), set()
        for _ in range(CALM_ROUNDS):
            self.perform(self.bench.commit())
            while self.deliveries:
                self.deliver(failure_odds=0)
                self.perform(self.bench.commit())
            if awaited.isdisjoint(self.scheduler.jobs):
                return self.check()
            while (
                stream
                and sum(
                    not self.scheduler.jobs[job].record.started_at
                    for job in small & self.scheduler.jobs.keys()
                )
                < 4
            ):
                spec = Job("small", "/home", (step(time=self.pick([None, 300.0])),), priority=-1)
                small.add(self.accept(spec, self.pick([*USERS, "dee"])))
            for machine in self.model.machines.values():
                self.lift(machine, "quarantine")
            self.schedule()
            first = min(self.model.runs.values(), key=lambda run: run.ends_at, default=None)
            self.pass_time(max(0.01, first.ends_at - self.bench.time) if first else 300)
            if first:
                self.report_end(
                    first, Outcome.CANCELLED if self.model.orders[first.job].cancelled else Outcome.SUCCEEDED
                )
        raise AssertionError(
            f"starved: {[self.bench.why(job) for job in awaited & self.scheduler.jobs.keys()]}"
        )

    # The head's side

    def schedule(self):
        self.scheduler.schedule(self.bench.time)
        self.perform(self.bench.commit())

    def perform(self, effects):
        for job, order in self.model.orders.items():
            if job not in self.scheduler.jobs and job not in self.over:
                self.over.add(job)
                order.ended_as.add(self.bench.job(job).state)
        for effect in effects:
            match effect:
                case Start(task, attempt):
                    record, ends_at = task.record, self.bench.time + self.chance.uniform(30, 300)
                    where = task.attempt.nodes, task.attempt.gpus, task.attempt.restartable
                    run = Run(attempt, record.job, task.step.spec, record.position, *where, ends_at)
                    self.model.start(run, self.bench.time)
                    self.seen["started on several nodes" if len(run.nodes) > 1 else "started"] += 1
                case Deliver(task, _):
                    self.deliveries[task.attempt.id] = task
                case Quarantine(name, _):
                    self.model.machines[name].bars.add("quarantine")
                    self.seen["quarantined"] += 1

    def restart(self):
        self.deliveries.clear()
        self.perform(self.bench.restart())
        for machine in self.model.machines.values():
            machine.shunned = True
            machine.bars.discard("out of reach")
            if machine.talking and self.now_and_then(0.8):
                self.hello(machine)
            else:
                machine.talking = False

    def deliver(self, failure_odds=0.15):
        if attempt := self.pick(self.deliveries):
            task = self.deliveries.pop(attempt)
            failure = "the disk is full" if self.now_and_then(failure_odds) else None
            key = task.record.job, task.record.step, task.record.position
            if not failure and key in self.model.succeeded:
                assert key[2] not in self.model.done[key[:2]], "delivered twice"
                self.model.done[key[:2]].add(key[2])
            self.scheduler.on_delivered(task, self.pick([(), ("a note",)]), failure, self.bench.time)

    # Users

    def random_step(self, name, earlier):
        options = {
            "tasks": (0.5, [2, 3, 5]),
            "throttle": (0.25, [1, 2]),
            "slots": (0.35, [2, 2, 3, 4]),
            "nodes": (0.15, [2, 2, 3]),
            "memory": (0.2, [G, 3 * G, 6 * G]),
            "gpus": (0.15, [1, 1, 2]),
            "time": (0.4, [300.0, 900.0, 1500.0, 2400.0]),
            "require": (0.2, [(criterion,) for criterion in CRITERIA]),
            "retries": (0.4, [0, 1, 2]),
            "in_place": (0.2, ["/home"]),
            "checkpoint": (0.3, [("md.cpt",)]),
        }
        keys = {key: self.pick(values) for key, (odds, values) in options.items() if self.now_and_then(odds)}
        return step(name, after=tuple(other for other in earlier if self.now_and_then(0.7)), **keys)

    def submit(self):
        names = "abc"[: self.pick([1, 1, 1, 2, 3])]
        steps = tuple(self.random_step(name, names[:number]) for number, name in enumerate(names))
        after = tuple(
            Dependency(self.pick(self.model.orders), self.pick(["success", "failure", "end"]))
            for _ in range(self.pick([0, 0, 0, 1, 1, 2]) if self.model.orders else 0)
        )
        spec = Job("job", "/home", steps, after, self.pick([0, 0, 1, -1]), self.pick([None] * 7 + ["slurm"]))
        try:
            self.accept(spec, self.pick(USERS))
        except BadInput:
            assert max(part.nodes * part.slots for part in steps) > self.bench.settings.user_slots

    def accept(self, spec, user):
        job = self.bench.accept(spec, user)
        limits = {part.name: part.time or self.bench.settings.default_time for part in spec.steps}
        self.model.orders[job] = Order(user, spec, limits)
        return job

    def cancel(self, job=None):
        """As the head does it, also for a job that has ended."""
        if job := job or self.pick(self.model.orders):
            live = self.scheduler.jobs.get(job)
            if not live and any(task.undelivered or task.silent_node for task in self.bench.tasks(job)):
                missing = (task.job for task in self.scheduler.missing.values() if task.record.job == job)
                live = next(missing, None) or LiveJob(self.bench.job(job), self.bench.specs[job])
            if live:
                self.model.orders[job].cancelled = True
                self.scheduler.on_cancel(live, "cancelled", self.bench.time)
                self.perform(self.bench.commit())

    def retry(self):
        if job := self.pick(job for job in sorted(self.over) if self.bench.job(job).state != "succeeded"):
            try:
                self.bench.retry(job)
            except MusterError:
                self.seen["retry refused"] += 1
                return
            self.over.discard(job)
            self.model.orders[job].cancelled = False
            self.model.failures = Counter(
                {task: n for task, n in self.model.failures.items() if task[0] != job}
            )
            self.seen["retried"] += 1

    def extend(self):
        if job := self.pick(self.scheduler.jobs):
            order = self.model.orders[job]
            order.limits = {name: limit and limit + 100 for name, limit in order.limits.items()}
            self.scheduler.on_extend(self.scheduler.jobs[job], 100)

    # Attempts

    def audible_run(self):
        machines = self.model.machines
        return self.pick(
            run
            for run in self.model.runs.values()
            if all(machines[name].talking for name in run.nodes if name in machines)
        )

    def end(self):
        if run := self.audible_run():
            failures = [outcome for outcome in Outcome if outcome not in (Outcome.MOVED, Outcome.CANCELLED)]
            asked = self.scheduler.open[run.id].attempt.stop
            outcome = self.pick([asked or Outcome.SUCCEEDED] * 4 + [Outcome.FAILED, self.pick(failures)])
            self.report_end(run, outcome, falls_back=outcome is Outcome.STALLED and self.now_and_then(0.5))

    def report_end(self, run, outcome, silent_node=None, falls_back=False):
        del self.model.runs[run.id]
        if outcome is Outcome.SUCCEEDED:
            self.model.succeeded.add(run.task)
        elif not (falls_back or outcome is Outcome.MOVED):
            self.model.failures[run.task] += 1
        ending = Ending(outcome, hopeless=outcome is Outcome.STAGING_FAILED and self.now_and_then(0.5))
        self.scheduler.on_ended(self.scheduler.open[run.id], ending, self.bench.time, silent_node, falls_back)

    def withdraw(self):
        if run := self.audible_run():
            del self.model.runs[run.id]
            self.scheduler.on_withdrawn(self.scheduler.open[run.id], self.bench.time)

    def report(self):
        if run := self.audible_run():
            task = self.scheduler.open[run.id]
            self.scheduler.on_progress(task, self.now_and_then(0.5), "")
            if run.step.checkpoint:
                self.scheduler.on_checkpoint(task, self.bench.time)

    def engine_places(self):
        if run := self.pick(run for run in self.model.runs.values() if not run.nodes):
            run.nodes = ("theirs",)
            self.scheduler.on_placed(self.scheduler.open[run.id], run.nodes, self.bench.time)
            self.seen["placed by an engine"] += 1

    # Nodes

    def random_profile(self):
        return profile(
            slots=self.chance.randint(1, 4),
            memory=self.pick([4 * G, 8 * G]),
            gpus=self.pick([0, 0, 1, 2]),
            machine=self.pick(["x86_64", "x86_64", "aarch64"]),
            labels={"rack": self.pick("ab")},
            hours=self.pick(["", "", "", HOURS]),
        )

    def join(self):
        if name := self.pick(sorted({"n1", "n2", "n3", "n4", "n5"} - self.model.machines.keys())):
            self.model.machines[name] = Machine(name, self.random_profile(), self.bench.time)
            self.hello(self.model.machines[name])

    def machine(self, condition=lambda machine: True):
        return self.pick(filter(condition, self.model.machines.values()))

    def hello(self, machine, leaving=None):
        bench, model, name = self.bench, self.model, machine.name
        machine.talking, machine.shunned, machine.heard = True, False, bench.time
        machine.leaving = machine.leaving if leaving is None else leaving
        bench.apply(self.roster.on_announce(name, machine.profile, bench.now))
        bench.apply(self.roster.on_heard(name, bench.now, leaving=machine.leaving))
        ghosts = [model.ghosts.pop(ghost.id) for ghost in list(model.ghosts.values()) if name in ghost.nodes]
        self.scheduler.on_node_back(name, {run.id for run in ghosts + model.runs_on(name)}, bench.time)
        for ghost in [ghost for ghost in ghosts if ghost.id in self.scheduler.open]:
            assert not model.orders[ghost.job].cancelled, "goes on after its cancellation"
            assert all(run.task != ghost.task for run in model.runs.values()), (
                "goes on beside its replacement"
            )
            assert ghost.task not in model.succeeded, "goes on after its replacement"
            self.deliveries.pop(ghost.id, None)
            self.over.discard(ghost.job)
            model.failures[ghost.task] -= 1
            if ghost.restartable:
                model.occupy(ghost)
            else:
                model.runs[ghost.id] = ghost  # it has been running all along
            self.seen["went on"] += 1

    def go_silent(self):
        if machine := self.machine(lambda machine: machine.talking):
            machine.talking = False
            if self.now_and_then(0.5):
                machine.shunned = True
                self.bench.apply(self.roster.on_unreachable(machine.name, "it hung up", self.bench.now))

    def come_back(self):
        if machine := self.machine(lambda machine: not machine.talking):
            if self.now_and_then(0.2):
                machine.profile = self.random_profile()  # its nanny has new settings
            self.hello(machine)

    def reboot(self):
        if machine := self.machine():
            self.wipe(machine)
            machine.profile = replace(self.random_profile(), incarnation=str(self.bench.time))
            self.hello(machine, leaving=False)

    def wipe(self, machine):
        self.model.ghosts = {
            key: run for key, run in self.model.ghosts.items() if machine.name not in run.nodes
        }
        for run in self.model.runs_on(machine.name):
            self.report_end(run, Outcome.LOST)

    def leave(self):
        if machine := self.machine(lambda machine: machine.talking):
            machine.leaving = True
            self.bench.apply(self.roster.on_leave(machine.name, self.bench.now))

    def forget(self):
        if machine := self.machine(lambda machine: self.roster.nodes[machine.name].state in ("lost", "left")):
            self.bench.apply(self.roster.on_forget(machine.name))
            self.wipe(self.model.machines.pop(machine.name))
            self.scheduler.on_node_back(machine.name, set(), self.bench.time)
            self.seen["forgotten"] += 1

    def bar(self):
        if machine := self.machine():
            machine.bars.add(bar := self.pick(["admin", "rollout", "blacklist", "engine", "out of reach"]))
            match bar:
                case "blacklist":
                    self.bench.apply(
                        self.roster.on_blacklist(machine.name, Ban(machine.name, "bad", 0, "root"))
                    )
                case "engine":
                    self.bench.apply(self.roster.on_engine(machine.name, "slurm"))
                case "out of reach":
                    self.roster.on_reach(machine.name, "nanny", False)
                case owner:
                    self.bench.drain(machine.name, owner, move=self.now_and_then(0.5))

    def unbar(self):
        if machine := self.machine(lambda machine: machine.bars):
            self.lift(machine, self.pick(sorted(machine.bars)))

    def lift(self, machine, bar):
        machine.bars.discard(bar)
        match bar:
            case "blacklist":
                self.bench.apply(self.roster.on_blacklist(machine.name, None))
            case "engine":
                self.bench.apply(self.roster.on_engine(machine.name, None))
            case "out of reach":
                self.roster.on_reach(machine.name, "nanny", True)
            case owner:
                self.bench.apply(self.roster.on_resume(machine.name, owner))

    def time_passes(self):
        self.pass_time(self.pick([10, 100, 200, 400, 900]))

    def pass_time(self, seconds):
        bench, end = self.bench, self.bench.time + seconds
        while bench.time < end:
            bench.time = min(end, bench.time + 2 * HEARTBEAT)
            for machine in self.model.machines.values():
                if machine.talking:
                    machine.heard = bench.time
                    bench.apply(self.roster.on_heard(machine.name, bench.now, leaving=machine.leaving))
                    if machine.leaving and not self.model.runs_on(machine.name):
                        machine.talking = False
                        bench.apply(self.roster.on_sign_off(machine.name, bench.now))
                machine.shunned |= bench.time > machine.heard + 2.5 * HEARTBEAT
            bench.apply(self.roster.on_tick(bench.now))
            for machine in self.model.machines.values():
                self.give_up(machine)

    def give_up(self, machine):
        if (frozen_for := self.roster.frozen_for(machine.name, self.bench.now)) is None:
            return
        assert self.bench.time > machine.heard + LEASE, "given up while its lease runs"
        for run in self.model.runs_on(machine.name):
            attempt = self.scheduler.open[run.id].attempt
            if frozen_for >= patience(attempt, self.roster.nodes[machine.name].seen_at):
                # Of several parts, the first may have ended well before another fell silent.
                outcome = self.pick([Outcome.LOST, Outcome.SUCCEEDED]) if run.nodes[1:] else Outcome.LOST
                self.report_end(run, outcome, silent_node=machine.name)
                run.nodes = (machine.name,)
                self.model.ghosts[run.id] = run
                self.seen["given up"] += 1

    # What must hold after every event

    def check(self):
        bench, model, scheduler = self.bench, self.model, self.scheduler
        assert scheduler.open.keys() == model.runs.keys()
        for name, machine in model.machines.items():
            assert scheduler.floor.used[name].slots == sum(run.step.slots for run in model.runs_on(name))
            node, saved = self.roster.nodes[name], bench.stored(Node, name)
            assert (saved.drains, saved.ban, saved.engine) == (node.drains, node.ban, node.engine), (
                "not saved"
            )
            assert node.state is not Liveness.UP or not (machine.shunned or machine.leaving), (
                "up though silent"
            )
        for user in USERS:
            assert scheduler.shares.slots[user] == model.slots_of(user)
        for job, live in scheduler.jobs.items():
            assert bench.saved[JobRecord][job] == encode(live.record), "a job was not saved"
            assert re.fullmatch(rf"Job {job} [a-z][^\n]+\.", sentence := bench.why(job))
            assert not re.search(r"None|inf\b|\(\)|(?<!of )\b1 (task|slot|node|job|GPU)s|\b-\d", sentence), (
                sentence
            )
        for task in [
            *(task for job in scheduler.jobs.values() for task in job.tasks),
            *scheduler.missing.values(),
        ]:
            key = task.record.job, task.record.step, task.record.position
            assert bench.saved[TaskRecord][key] == encode(task.record), "a task was not saved"
        for job, saved in bench.saved[JobRecord].items():
            # An unchanged job has no changed counts.
            if self.counted.get(job) != saved:
                self.counted[job] = saved
                self.check_counts(bench.job(job))

    def check_counts(self, job):
        tasks = self.bench.tasks(job.id)
        assert job.state.final == (job.id not in self.scheduler.jobs)
        assert job.notes == sum(bool(task.notes) for task in tasks)
        for name, record in job.steps.items():
            own = [task for task in tasks if task.step == name]
            assert sorted(task.position for task in own) == list(range(record.opened)), "a task is lost"
            assert +Counter(record.counts) == Counter(task.state for task in own)
            assert record.stalled == sum(task.attempts[-1].stalled for task in own if task.attempts)
            done = {task.position for task in own if task.state is State.SUCCEEDED}
            assert done == self.model.done[job.id, name]
        if job.state.final:
            assert all(task.state.final for task in tasks)
            assert (job.state is State.SUCCEEDED) == all(record.succeeded for record in job.steps.values())
            assert job.state is State.SUCCEEDED or job.reason
        else:
            assert (job.state is State.RUNNING) == any(task.state is State.RUNNING for task in tasks)


def simulate(seed):
    """Returns how often the rarer things happened."""
    simulation = Simulation(seed)
    try:
        simulation.storm(simulation.pick([20, 40, 120]))
        simulation.calm(stream=seed % 4 == 0)
    except Exception as error:
        error.add_note(f"seed {seed}: {' '.join(simulation.story)}")
        raise
    return simulation.seen


if __name__ == "__main__":
    print(sum(map(simulate, range(int(sys.argv[1]), int(sys.argv[2]))), Counter()))
