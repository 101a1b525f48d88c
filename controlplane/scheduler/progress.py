"""Jobs and their steps: what is ready, what can no longer run, and when a job is over."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping

from controlplane.model.jobs import Dependency
from controlplane.model.records import State
from controlplane.model.units import counted
from controlplane.scheduler.effects import Effect, Save
from controlplane.scheduler.queue import Queue
from controlplane.scheduler.work import LiveJob, LiveStep


class Progress:
    def __init__(self, queue: Queue, effects: list[Effect]) -> None:
        self._queue = queue
        self._effects = effects
        self._dependants: defaultdict[int, list[tuple[LiveJob, Dependency]]] = defaultdict(list)
        self.jobs: dict[int, LiveJob] = {}
        self.jobs_of: Counter[str] = Counter()

    def add(self, job: LiveJob) -> None:
        """New, or unfinished again."""
        if job.record.id not in self.jobs:
            self.jobs[job.record.id] = job
            self.jobs_of[job.record.owner.name] += 1
        job.record.state, job.record.finished_at = State.WAITING, None

    def reopen(self, job: LiveJob) -> None:
        """A task that had ended is to go on, so what failed for its sake may yet run."""
        job.record.reason = ""
        for step in job.steps.values():
            step.record.verdict, step.record.reason = None, ""
        self.add(job)

    def link(self, job: LiveJob, finished: Mapping[int, State]) -> None:
        """Tie it to the jobs that it comes after. `finished` has the states of those that are over."""
        if any(step.record.ready_at is not None for step in job.steps.values()):
            return
        for dependency in job.spec.after:
            job.awaited.add(dependency)
            if dependency.job in self.jobs:
                self._dependants[dependency.job].append((job, dependency))
            else:
                self._judge(job, dependency, finished[dependency.job])

    def close(self, job: LiveJob, verdict: State, reason: str) -> None:
        """No more of its tasks will be opened."""
        for step in job.steps.values():
            _close(step, verdict, reason)

    def advance(self, job: LiveJob, now: float) -> None:
        """After a step has finished, or the job has changed as a whole."""
        # A loop and not recursion, since a chain of jobs may be thousands long.
        pending = deque([job])
        while pending:
            job = pending.popleft()
            if job.record.state.final:
                continue
            for step in job.steps.values():
                self._release(step, now)
            if not all(step.record.finished for step in job.steps.values()):
                self.touch(job)
                continue
            self._finish(job, now)
            for dependant, dependency in self._dependants.pop(job.record.id, ()):
                if not dependant.record.state.final:
                    self._judge(dependant, dependency, job.record.state)
                    pending.append(dependant)

    def touch(self, job: LiveJob) -> None:
        """After one of its tasks has changed."""
        if not job.record.state.final:
            job.record.state = State.RUNNING if job.record.count(State.RUNNING) else State.WAITING
        self._effects.append(Save(job.record))

    def _release(self, step: LiveStep, now: float) -> None:
        if step.released or not step.has_unopened or step.job.awaited:
            return
        earlier = {name: step.job.steps[name].record for name in step.spec.after}
        if failed := [name for name, record in earlier.items() if record.finished and not record.succeeded]:
            _close(step, State.FAILED, f"step {failed[0]}, which it comes after, failed")
        elif all(record.succeeded for record in earlier.values()):
            step.released = True
            if step.record.ready_at is None:
                step.record.ready_at = now
            self._queue.add(step)

    def _judge(self, job: LiveJob, dependency: Dependency, state: State) -> None:
        if dependency.on == "end" or (dependency.on == "success") == (state is State.SUCCEEDED):
            job.awaited.discard(dependency)
            return
        ended = "was cancelled" if state is State.CANCELLED else state
        reason = f"job {dependency.job}, which it comes after, {ended}"
        job.record.reason = job.record.reason or reason
        self.close(job, State.FAILED, reason)

    def _finish(self, job: LiveJob, now: float) -> None:
        record = job.record
        if all(step.succeeded for step in record.steps.values()):
            record.state, record.reason = State.SUCCEEDED, ""
        else:
            record.state = State.CANCELLED if record.cancelled else State.FAILED
            record.reason = record.reason or f"{counted(record.count(State.FAILED), 'task')} failed"
        record.finished_at = now
        del self.jobs[record.id]
        self.jobs_of[record.owner.name] -= 1
        self._effects.append(Save(record))


def _close(step: LiveStep, verdict: State, reason: str) -> None:
    if step.has_unopened:
        step.record.verdict, step.record.reason = verdict, reason
