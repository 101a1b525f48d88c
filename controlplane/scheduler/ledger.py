"""The moves of a task. Each keeps the floor, the shares, the queue and the stored records in step."""

from collections.abc import Sequence

from controlplane.model.nodes import Node
from controlplane.model.records import Attempt, State, TaskRecord
from controlplane.scheduler import retries
from controlplane.scheduler.effects import Deliver, Effect, Save, Start
from controlplane.scheduler.placement import Placer
from controlplane.scheduler.progress import Progress
from controlplane.scheduler.queue import Entry
from controlplane.scheduler.work import LiveStep, LiveTask


class Ledger:
    def __init__(self, placer: Placer, progress: Progress, effects: list[Effect], site_retries: int) -> None:
        self._placer = placer
        self._progress = progress
        self._effects = effects
        self._site_retries = site_retries
        self._serial = 0
        self.open: dict[str, LiveTask] = {}  # by attempt
        self.missing: dict[str, LiveTask] = {}  # given up for a node's silence, and not replaced yet

    def take_up(self, task: LiveTask) -> None:
        """From its stored record."""
        if task.record.silent_node:
            self.missing[task.attempt.id] = task
        if task.record.state.final:
            return
        task.step.tasks[task.record.position] = task
        if task.record.open_attempt:
            self._occupy(task)
            self._placer.shares.restore(task.job.record.owner.name, self._slots(task))
        elif task.record.delivering and task.attempt.ending:
            self._effects.append(Deliver(task, task.attempt.ending))
        else:
            self._placer.queue.add(task.step, task)

    def start(self, entry: Entry, nodes: Sequence[Node], now: float) -> None:
        task, spec = entry.task or _open_next(entry.step, now), entry.step.spec
        if task.record.silent_node:
            self.stop_missing(task)
        # From the clock, so that no name comes twice even after the database was restored.
        self._serial = max(self._serial + 1, int(now * 1e6))
        attempt = Attempt(
            id=f"{task.record.job}.{task.name}.{self._serial:x}",
            nodes=tuple(node.name for node in nodes),
            incarnations={node.name: node.profile.incarnation for node in nodes},
            started_at=now,
            restartable=task.record.retries_used < retries.allowed(spec, self._site_retries),
        )
        if spec.gpus:
            attempt.gpus = {
                node.name: tuple(self._placer.floor.free_gpus(node)[: spec.gpus]) for node in nodes
            }
        task.record.attempts.append(attempt)
        self.run(task, now)
        self._effects.append(Start(task, attempt.id))

    def adopt(self, step: LiveStep, position: int, attempt: Attempt, now: float) -> None:
        while step.record.opened <= position:
            self.requeue(_open_next(step, now))
        if (task := step.tasks[position]).record.silent_node:
            self.stop_missing(task)
        task.record.attempts.append(attempt)
        self.run(task, now)

    def run(self, task: LiveTask, now: float) -> None:
        """Until another engine has placed it, the task still waits."""
        self._occupy(task)
        self._charge(task, self._slots(task), now)
        task.become(State.RUNNING if task.attempt.nodes else State.WAITING)
        if task.attempt.nodes:
            task.job.record.started_at = task.job.record.started_at or now
        self.save(task)

    def vacate(self, task: LiveTask, now: float) -> None:
        del self.open[task.attempt.id]
        self._placer.floor.vacate(task)
        self._count(task, -1)
        self._charge(task, -self._slots(task), now)
        self._placer.queue.unhold(task.step)

    def requeue(self, task: LiveTask) -> None:
        task.become(State.WAITING)
        self._placer.queue.add(task.step, task)
        self.save(task)

    def conclude(self, task: LiveTask, state: State, reason: str, now: float) -> None:
        task.become(state)
        task.record.reason, task.record.finished_at = reason, now
        if state is State.FAILED and not task.job.record.reason:
            task.job.record.reason = f"{task.name}: {reason}"
        self.save(task)
        if task.step.record.finished:
            self._progress.advance(task.job, now)

    def stop_missing(self, task: LiveTask) -> None:
        del self.missing[task.attempt.id]
        task.attempt.silent_node = None

    def save(self, task: LiveTask) -> None:
        self._effects.append(Save(task.record))
        self._progress.touch(task.job)

    def _occupy(self, task: LiveTask) -> None:
        self.open[task.attempt.id] = task
        self._placer.floor.occupy(task)
        self._count(task, 1)

    def _count(self, task: LiveTask, attempts: int) -> None:
        task.step.open_attempts += attempts
        if task.job.record.dispatcher in self._placer.engines:
            self._placer.handed_over[task.job.record.owner.name] += attempts

    def _slots(self, task: LiveTask) -> int:
        """Those that count toward its owner's share and cap. Another engine keeps its own books."""
        if task.job.record.dispatcher in self._placer.engines:
            return 0
        return len(task.attempt.nodes) * task.step.spec.slots

    def _charge(self, task: LiveTask, slots: int, now: float) -> None:
        if slots:
            self._effects.append(Save(self._placer.shares.change(task.job.record.owner.name, slots, now)))


def _open_next(step: LiveStep, now: float) -> LiveTask:
    record = step.record
    task = LiveTask(
        step, TaskRecord(step.job.record.id, step.spec.name, record.opened, record.ready_at or now)
    )
    record.opened += 1
    record.counts[State.WAITING] = record.counts.get(State.WAITING, 0) + 1
    return task
