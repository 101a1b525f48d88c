"""The scheduler's events. Each changes the state, and leaves what the head must do in `effects`."""

from collections.abc import Iterable, Mapping, Sequence, Set

from controlplane.model.errors import MusterError
from controlplane.model.jobs import Job
from controlplane.model.nodes import Node
from controlplane.model.records import Attempt, Ending, JobRecord, Outcome, State, TaskRecord, Usage
from controlplane.model.settings import HeadSettings
from controlplane.roster.roster import Roster
from controlplane.scheduler import retries
from controlplane.scheduler.blame import Blame
from controlplane.scheduler.effects import Decided, Deliver, Effect, Quarantine, Save, Start, Steer
from controlplane.scheduler.floor import Floor
from controlplane.scheduler.placement import Placer
from controlplane.scheduler.policies import Policy
from controlplane.scheduler.progress import Progress
from controlplane.scheduler.queue import Entry
from controlplane.scheduler.shares import Shares
from controlplane.scheduler.work import LiveJob, LiveTask

# A job as the store has it, with those of its tasks that matter to the event.
Stored = tuple[JobRecord, Job, Sequence[TaskRecord]]
# The states of the finished jobs that others come after.
Finished = Mapping[int, State]


class Scheduler:
    def __init__(
        self,
        settings: HeadSettings,
        roster: Roster,
        policy: Policy,
        usage: Iterable[Usage] = (),
        engines: Set[str] = frozenset(),
    ) -> None:
        self._settings = settings
        self._effects: list[Effect] = []
        self._blame = Blame(settings.quarantine_after)
        self._serial = 0
        self.floor = Floor(roster)
        self.shares = Shares(settings.half_life, usage)
        self.placer = Placer(settings, self.floor, self.shares, policy, engines)
        self._progress = Progress(self.placer.queue, self._effects)
        self.jobs = self._progress.jobs
        self.open: dict[str, LiveTask] = {}  # by attempt
        self.missing: dict[str, LiveTask] = {}  # given up for a node's silence, and not replaced yet

    def effects(self) -> list[Effect]:
        """What the events since the last call have asked for."""
        effects = self._effects.copy()
        self._effects.clear()
        return effects

    # Jobs

    def on_restart(self, stored: Iterable[Stored], finished: Finished, now: float) -> None:
        """Takes the jobs that have unfinished or missing tasks, with those tasks."""
        jobs = [self._load(*job, now) for job in stored]
        for job in jobs:
            self._progress.link(job, finished)
        for job in jobs:
            self._progress.advance(job, now)

    def on_submit(self, record: JobRecord, spec: Job, finished: Finished, now: float) -> LiveJob:
        if self._progress.jobs_of[record.owner.name] >= self._settings.user_jobs:
            raise MusterError(f"you have {self._settings.user_jobs} unfinished jobs, which is user_jobs here")
        job = self._load(record, spec, (), now)
        self._progress.link(job, finished)
        self._progress.advance(job, now)
        return job

    def on_cancel(self, job: LiveJob, reason: str, now: float) -> None:
        job.record.cancelled, job.record.reason = True, reason
        self._progress.close(job, State.CANCELLED, reason)
        for task in job.tasks:
            if task.wants_attempt:
                self._conclude(task, State.CANCELLED, reason, now)
            elif task.record.open_attempt:
                self.on_stop(task, Outcome.CANCELLED)
        self._progress.touch(job)
        self._progress.advance(job, now)

    def on_extend(self, job: LiveJob, seconds: float) -> None:
        for step in job.steps.values():
            if step.record.time:
                step.record.time += seconds
                self._effects += [Steer(task) for task in step.tasks.values() if task.record.open_attempt]
                self.placer.queue.reshape(step)
        self._progress.touch(job)

    def on_retry(
        self, record: JobRecord, spec: Job, tasks: Sequence[TaskRecord], finished: Finished, now: float
    ) -> None:
        """Takes a finished job with the tasks that did not succeed. Results that were kept are only delivered."""
        for stored in tasks:
            if stored.silent_node and not stored.attempts[-1].restartable:
                raise MusterError(
                    f"task {spec.step(stored.step).task_name(stored.position)} may still be running on "
                    f"{stored.silent_node}; wait for that node, or have an admin `muster forget` it"
                )
        job = LiveJob(record, spec)
        record.cancelled = False
        self._reopen(job)
        for stored in tasks:
            task = LiveTask(job.steps[stored.step], stored)
            stored.delivering, stored.undelivered = stored.undelivered, False
            stored.retries_used, stored.reason, stored.finished_at = 0, "", None
            task.become(State.RUNNING if stored.delivering else State.WAITING)
            self._take_up(task, now)
            self._save(task)
        self._progress.link(job, finished)
        self._progress.advance(job, now)

    def on_expired(self, job_ids: Set[int]) -> None:
        self.missing = {key: task for key, task in self.missing.items() if task.record.job not in job_ids}

    def _load(self, record: JobRecord, spec: Job, tasks: Sequence[TaskRecord], now: float) -> LiveJob:
        job = LiveJob(record, spec)
        if not record.state.final:
            self._progress.add(job)
        for stored in tasks:
            self._take_up(LiveTask(job.steps[stored.step], stored), now)
        return job

    def _take_up(self, task: LiveTask, now: float) -> None:
        if task.record.silent_node:
            self.missing[task.attempt.id] = task
        if task.record.state.final:
            return
        task.step.tasks[task.record.position] = task
        if task.record.open_attempt:
            self._occupy(task, now)
        elif task.record.delivering and task.attempt.ending:
            self._effects.append(Deliver(task, task.attempt.ending))
        else:
            self.placer.queue.add(task.step, task)

    def _reopen(self, job: LiveJob) -> None:
        job.record.reason = ""
        for step in job.steps.values():
            step.record.verdict, step.record.reason = None, ""
        self._progress.add(job)

    # Attempts

    def schedule(self, now: float) -> None:
        if self.placer.queue:
            for entry, nodes in self.placer.place(now):
                self._start(entry, nodes, now)

    def on_placed(self, task: LiveTask, nodes: Sequence[str], now: float) -> None:
        """Another engine has started it."""
        self._vacate(task, now)
        task.attempt.nodes, task.attempt.started_at = tuple(nodes), now
        self._run(task, now)

    def on_stop(self, task: LiveTask, outcome: Outcome) -> None:
        if task.attempt.stop is not Outcome.CANCELLED:
            task.attempt.stop = outcome
            self._effects += [Save(task.record), Steer(task)]

    def on_progress(self, task: LiveTask, stalled: bool, warning: str) -> None:
        if (stalled, warning) != (task.attempt.stalled, task.attempt.warning):
            task.step.record.stalled += stalled - task.attempt.stalled
            task.attempt.stalled, task.attempt.warning = stalled, warning
            self._save(task)

    def on_resumed(self, task: LiveTask, generation: int) -> None:
        task.attempt.resumed_from = generation
        self._save(task)

    def on_checkpoint(self, task: LiveTask, now: float) -> None:
        task.attempt.saved_at = now
        self._save(task)
        nodes = self.floor.roster.nodes
        if any(drain.move for name in task.attempt.nodes for drain in nodes[name].drains.values()):
            self.on_stop(task, Outcome.MOVED)

    def on_withdrawn(self, task: LiveTask, now: float) -> None:
        """The attempt is known never to have begun, so it leaves no trace."""
        self._vacate(task, now)
        task.record.attempts.pop()
        if task.job.record.cancelled:
            self._conclude(task, State.CANCELLED, task.job.record.reason, now)
        else:
            self._requeue(task)

    def on_ended(
        self,
        task: LiveTask,
        ending: Ending,
        now: float,
        silent_node: str | None = None,
        falls_back: bool = False,
    ) -> None:
        """`falls_back`: its checkpoint may have been bad, and there is an earlier one to try."""
        attempt, record = task.attempt, task.record
        self.on_progress(task, False, "")
        self._vacate(task, now)
        attempt.ending, attempt.finished_at = ending, max(attempt.started_at, now - ending.ago)
        if silent_node:
            attempt.silent_node = silent_node
            self.missing[attempt.id] = task
        if ending.outcome is Outcome.SUCCEEDED:
            self._quarantine(self._blame.on_success(task, now) if attempt.nodes else {})
        elif not task.job.record.cancelled:
            free = falls_back or ending.outcome is Outcome.MOVED
            if free or (attempt.restartable and retries.worth_retrying(task.step.spec, ending)):
                if not free:
                    record.retries_used += 1
                    record.failed_on += (ending.node,) if ending.node else attempt.nodes[:1]
                self._effects.append(Decided(f"{task} runs again, as its attempt ended {ending.outcome}"))
                self._requeue(task)
                return
        record.delivering = True
        task.become(State.RUNNING)
        self._save(task)
        self._effects.append(Deliver(task, ending))

    def on_delivered(self, task: LiveTask, notes: Sequence[str], failure: str | None, now: float) -> None:
        record, ending = task.record, task.attempt.ending
        assert ending
        had_notes = bool(record.notes)
        record.delivering, record.undelivered, record.notes = False, bool(failure), (*ending.notes, *notes)
        task.job.record.notes += bool(record.notes) - had_notes
        if failure:
            reason = f"its results could not be delivered ({failure}); they are kept for `muster retry {record.job}`"
            self._conclude(task, State.FAILED, reason, now)
        elif ending.outcome is Outcome.SUCCEEDED:
            self._conclude(task, State.SUCCEEDED, "", now)
        elif task.job.record.cancelled:
            self._conclude(task, State.CANCELLED, task.job.record.reason, now)
        else:
            self._conclude(task, State.FAILED, ending.detail or ending.outcome, now)

    def on_node_back(self, node: str, present: Set[str], now: float) -> None:
        """Of the attempts given up for its silence, those that it still has go on, since none replaced them."""
        for task in [task for task in self.missing.values() if task.attempt.silent_node == node]:
            attempt, job = self.missing.pop(task.attempt.id).attempt, task.job
            attempt.silent_node = None
            if (
                attempt.id in present
                and len(attempt.nodes) == 1
                and not (job.record.cancelled or attempt.stop)
            ):
                self._effects.append(Decided(f"{task} goes on, since {node} is back and still has it"))
                if task.record.state.final:
                    self._reopen(job)
                elif not task.record.delivering:
                    task.record.retries_used = max(0, task.record.retries_used - 1)
                    task.record.failed_on = task.record.failed_on[:-1]
                attempt.ending = attempt.finished_at = task.record.finished_at = None
                task.record.delivering, task.record.undelivered, task.record.reason = False, False, ""
                self._run(task, now)
                self._progress.advance(job, now)
            self._effects.append(Save(task.record))

    def _start(self, entry: Entry, nodes: Sequence[Node], now: float) -> None:
        step, task = entry.step, entry.task
        if task is None:
            ready_at = step.record.ready_at or now
            task = LiveTask(
                step, TaskRecord(step.job.record.id, step.spec.name, step.record.opened, ready_at)
            )
            step.tasks[step.record.opened] = task
            step.record.opened += 1
            step.record.counts[State.WAITING] = step.record.counts.get(State.WAITING, 0) + 1
        elif task.record.silent_node:
            del self.missing[task.attempt.id]
            task.attempt.silent_node = None
        record = task.record
        # From the clock, so that no name comes twice even after the database was restored.
        self._serial = max(self._serial + 1, int(now * 1e6))
        attempt = Attempt(
            id=f"{record.job}.{task.name}.{self._serial:x}",
            nodes=tuple(node.name for node in nodes),
            incarnations={node.name: node.profile.incarnation for node in nodes},
            started_at=now,
            restartable=record.retries_used < retries.allowed(step.spec, self._settings.retries),
        )
        if step.spec.gpus:
            attempt.gpus = {node.name: tuple(self.floor.free_gpus(node)[: step.spec.gpus]) for node in nodes}
        record.attempts.append(attempt)
        self._run(task, now)
        self._effects.append(Start(task, attempt.id))

    def _run(self, task: LiveTask, now: float) -> None:
        self._occupy(task, now)
        if task.attempt.nodes:
            task.become(State.RUNNING)
            task.job.record.started_at = task.job.record.started_at or now
        self._save(task)

    def _occupy(self, task: LiveTask, now: float) -> None:
        self.open[task.attempt.id] = task
        self.floor.occupy(task)
        self._account(task, 1, now)

    def _vacate(self, task: LiveTask, now: float) -> None:
        del self.open[task.attempt.id]
        self.floor.vacate(task)
        self._account(task, -1, now)
        self.placer.queue.unhold(task.step)

    def _account(self, task: LiveTask, sign: int, now: float) -> None:
        user = task.job.record.owner.name
        task.step.open_attempts += sign
        if task.job.record.dispatcher in self.placer.engines:
            self.placer.handed_over[user] += sign
        else:
            slots = len(task.attempt.nodes) * task.step.spec.slots
            self._effects.append(Save(self.shares.change(user, sign * slots, now)))

    def _requeue(self, task: LiveTask) -> None:
        task.become(State.WAITING)
        self.placer.queue.add(task.step, task)
        self._save(task)

    def _conclude(self, task: LiveTask, state: State, reason: str, now: float) -> None:
        task.become(state)
        task.record.reason, task.record.finished_at = reason, now
        if state is State.FAILED and not task.job.record.reason:
            task.job.record.reason = f"{task.name}: {reason}"
        self._save(task)
        if task.step.record.finished:
            self._progress.advance(task.job, now)

    def _quarantine(self, evidence: Mapping[str, str]) -> None:
        nodes = self.floor.roster.nodes
        # Any user can write a job that fails on chosen nodes, so half the cluster is the most that goes.
        room = (
            len(nodes) // 2 - sum("quarantine" in node.drains for node in nodes.values()) if evidence else 0
        )
        fresh = [name for name in evidence if name in nodes and "quarantine" not in nodes[name].drains]
        self._effects += [Quarantine(name, evidence[name]) for name in fresh[: max(room, 0)]]

    def _save(self, task: LiveTask) -> None:
        self._effects.append(Save(task.record))
        self._progress.touch(task.job)
