"""The scheduler's events. Each changes the state, and leaves what the head must do in `effects`."""

from collections.abc import Iterable, Mapping, Sequence, Set

from controlplane.model.errors import MusterError
from controlplane.model.jobs import Job
from controlplane.model.records import Attempt, Ending, Hold, JobRecord, Outcome, State, TaskRecord, Usage
from controlplane.model.settings import HeadSettings
from controlplane.roster.roster import Roster
from controlplane.scheduler import retries
from controlplane.scheduler.blame import Blame
from controlplane.scheduler.effects import Decided, Deliver, Effect, Save, Steer
from controlplane.scheduler.floor import Floor
from controlplane.scheduler.ledger import Ledger
from controlplane.scheduler.placement import Placer
from controlplane.scheduler.policies import Policy
from controlplane.scheduler.progress import Progress
from controlplane.scheduler.shares import Shares
from controlplane.scheduler.work import LiveJob, LiveStep, LiveTask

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
        self._blame = Blame(settings.quarantine_after, roster.nodes, self._effects)
        self.floor = Floor(roster)
        self.shares = Shares(settings.half_life, usage)
        self.placer = Placer(settings, self.floor, self.shares, policy, engines)
        self._progress = Progress(self.placer.queue, self._effects)
        self._ledger = Ledger(self.placer, self._progress, self._effects, settings.retries)
        self.jobs = self._progress.jobs
        self.open = self._ledger.open
        self.missing = self._ledger.missing

    def effects(self) -> list[Effect]:
        """What the events since the last call have asked for."""
        effects = self._effects.copy()
        self._effects.clear()
        return effects

    # Jobs

    def on_restart(self, stored: Iterable[Stored], finished: Finished, now: float) -> None:
        """Takes the jobs that have unfinished or missing tasks, with those tasks."""
        jobs = [self._load(*job) for job in stored]
        for job in jobs:
            self._progress.link(job, finished)
        for job in jobs:
            self._progress.advance(job, now)

    def on_submit(
        self, record: JobRecord, spec: Job, finished: Finished, now: float, limited: bool = True
    ) -> LiveJob:
        if limited and self._progress.jobs_of[record.owner.name] >= self._settings.user_jobs:
            raise MusterError(f"you have {self._settings.user_jobs} unfinished jobs, which is user_jobs here")
        job = self._load(record, spec, ())
        self._progress.link(job, finished)
        self._progress.advance(job, now)
        return job

    def on_cancel(self, job: LiveJob, reason: str, now: float) -> None:
        job.record.cancelled, job.record.reason = True, reason
        self._progress.close(job, State.CANCELLED, reason)
        for task in job.tasks:
            if task.wants_attempt:
                self._ledger.conclude(task, State.CANCELLED, reason, now)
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

    def on_wave_through(self, job: LiveJob, owners: frozenset[str]) -> None:
        """On a node that is drained for a re-image, these owners' drains no longer keep the job off."""
        if job.record.passes != owners:
            job.record.passes = owners
            for step in job.steps.values():
                self.placer.queue.reshape(step)
            self._progress.touch(job)

    def on_hold(self, job: LiveJob, hold: Hold | None) -> None:
        job.record.hold = hold
        for step in () if hold else job.steps.values():
            self.placer.queue.reshape(step)
        self._progress.touch(job)

    def on_retry(
        self, record: JobRecord, spec: Job, tasks: Sequence[TaskRecord], finished: Finished, now: float
    ) -> None:
        """Takes a finished job with its unsuccessful tasks. Results that were kept are only delivered."""
        for stored in tasks:
            if stored.silent_node and not stored.attempts[-1].restartable:
                raise MusterError(
                    f"task {spec.step(stored.step).task_name(stored.position)} may still be running on "
                    f"{stored.silent_node}; wait for that node, or have an admin `muster forget` it"
                )
        job = LiveJob(record, spec)
        record.cancelled, record.passes, record.hold = False, frozenset(), None
        self._progress.reopen(job)
        for task in self.missing.values():
            if task.record.job == record.id:
                task.step = job.steps[task.record.step]
        for stored in tasks:
            task = LiveTask(job.steps[stored.step], stored)
            stored.delivering, stored.undelivered = stored.undelivered, False
            stored.retries_used, stored.reason, stored.finished_at = 0, "", None
            task.become(State.RUNNING if stored.delivering else State.WAITING)
            self._ledger.take_up(task)
            self._ledger.save(task)
        self._progress.link(job, finished)
        self._progress.advance(job, now)

    def on_expired(self, job_ids: Set[int]) -> None:
        for key in [key for key, task in self.missing.items() if task.record.job in job_ids]:
            del self.missing[key]

    def _load(self, record: JobRecord, spec: Job, tasks: Sequence[TaskRecord]) -> LiveJob:
        job = LiveJob(record, spec)
        if not record.state.final:
            self._progress.add(job)
        for stored in tasks:
            self._ledger.take_up(LiveTask(job.steps[stored.step], stored))
        return job

    # Attempts

    def schedule(self, now: float) -> None:
        for entry, nodes in self.placer.place(now):
            self._ledger.start(entry, nodes, now)

    def on_placed(self, task: LiveTask, nodes: Sequence[str], now: float) -> None:
        """Another engine has started it."""
        self._ledger.vacate(task, now)
        task.attempt.nodes, task.attempt.started_at = tuple(nodes), now
        self._ledger.run(task, now)

    def on_stop(self, task: LiveTask, outcome: Outcome) -> None:
        if task.attempt.stop is not Outcome.CANCELLED:
            task.attempt.stop = outcome
            self._effects += [Save(task.record), Steer(task)]

    def on_progress(self, task: LiveTask, stalled: bool, warning: str) -> None:
        if (stalled, warning) != (task.attempt.stalled, task.attempt.warning):
            task.step.record.stalled += stalled - task.attempt.stalled
            task.attempt.stalled, task.attempt.warning = stalled, warning
            self._ledger.save(task)

    def on_resumed(self, task: LiveTask, generation: int) -> None:
        task.attempt.resumed_from = generation
        self._ledger.save(task)

    def on_checkpoint(self, task: LiveTask, now: float) -> None:
        task.attempt.saved_at = now
        self._ledger.save(task)
        # Another engine may use nodes that the roster has never heard of.
        nodes = filter(None, map(self.floor.roster.nodes.get, task.attempt.nodes))
        if any(drain.move for node in nodes for drain in node.drains.values()):
            self.on_stop(task, Outcome.MOVED)

    def on_withdrawn(self, task: LiveTask, now: float) -> None:
        """The attempt is known never to have begun, so it leaves no trace."""
        self.on_progress(task, False, "")
        self._ledger.vacate(task, now)
        task.record.attempts.pop()
        if task.job.record.cancelled:
            self._ledger.conclude(task, State.CANCELLED, task.job.record.reason, now)
        else:
            self._ledger.requeue(task)

    def on_found(self, step: LiveStep, position: int, attempt: Attempt, now: float) -> None:
        """After a restore: a node has an attempt that began after the backup."""
        self._ledger.adopt(step, position, attempt, now)

    def on_doubted(self, task: LiveTask, detail: str, now: float) -> None:
        """After a restore: the open attempt cannot be followed, and how it ended is not known."""
        attempt = task.attempt
        self.on_withdrawn(task, now)
        attempt.ending, attempt.finished_at = Ending(Outcome.LOST, detail), now
        task.record.attempts.append(attempt)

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
        self._ledger.vacate(task, now)
        attempt.ending, attempt.finished_at = ending, max(attempt.started_at, now - ending.ago)
        if silent_node:
            attempt.silent_node = silent_node
            self.missing[attempt.id] = task
        if ending.outcome is Outcome.SUCCEEDED:
            if attempt.nodes:
                self._blame.on_success(task, now)
        elif not task.job.record.cancelled and (attempt.restartable or not silent_node):
            free = falls_back or ending.outcome is Outcome.MOVED
            if free or (attempt.restartable and retries.worth_retrying(task.step.spec, ending)):
                if not free:
                    record.retries_used += 1
                    record.failed_on += (ending.node,) if ending.node else attempt.nodes[:1]
                self._effects.append(Decided(f"{task} runs again, as its attempt ended {ending.outcome}"))
                self._ledger.requeue(task)
                return
        record.delivering = True
        task.become(State.RUNNING)
        self._ledger.save(task)
        self._effects.append(Deliver(task, ending))

    def on_delivered(self, task: LiveTask, notes: Sequence[str], failure: str | None, now: float) -> None:
        record, ending = task.record, task.attempt.ending
        assert ending
        had_notes = bool(record.notes)
        record.delivering, record.undelivered, record.notes = False, bool(failure), (*ending.notes, *notes)
        task.job.record.notes += bool(record.notes) - had_notes
        if failure:
            kept = f"they are kept for `muster retry {record.job}`"
            reason = f"its results could not be delivered ({failure}); {kept}"
            self._ledger.conclude(task, State.FAILED, reason, now)
        elif ending.outcome is Outcome.SUCCEEDED:
            self._ledger.conclude(task, State.SUCCEEDED, "", now)
        elif task.job.record.cancelled:
            self._ledger.conclude(task, State.CANCELLED, task.job.record.reason, now)
        else:
            self._ledger.conclude(task, State.FAILED, ending.detail or ending.outcome, now)

    def on_node_back(self, node: str, present: Set[str], now: float) -> None:
        """Attempts that were given up for its silence, and not replaced, go on if it still has them."""
        for task in [task for task in self.missing.values() if task.attempt.silent_node == node]:
            self._ledger.stop_missing(task)
            if task.attempt.id in present and self._may_go_on(task):
                self._effects.append(Decided(f"{task} goes on, since {node} is back and still has it"))
                self._go_on(task, now)
            self._effects.append(Save(task.record))

    def _may_go_on(self, task: LiveTask) -> bool:
        attempt = task.attempt
        if len(attempt.nodes) > 1 or attempt.stop or task.job.record.cancelled:
            return False
        # One that cannot be restarted has been running all along. Another must still have its place.
        node = self.floor.roster.nodes[attempt.nodes[0]]
        return not attempt.restartable or (
            not task.step.throttled
            and self.floor.free(node).holds(task.step.room)
            and set(attempt.gpus.get(node.name, ())) <= set(self.floor.free_gpus(node))
        )

    def _go_on(self, task: LiveTask, now: float) -> None:
        """Undoes the end of its attempt."""
        record = task.record
        if record.state.final:
            self._progress.reopen(task.job)
        elif not record.delivering:
            record.retries_used, record.failed_on = max(0, record.retries_used - 1), record.failed_on[:-1]
        task.attempt.ending = task.attempt.finished_at = record.finished_at = None
        record.delivering, record.undelivered, record.reason = False, False, ""
        self._ledger.run(task, now)
        self._progress.advance(task.job, now)
