"""Squaring a restored queue with the attempts that the nodes really have."""

import hmac
import logging
from collections.abc import Callable, Mapping
from functools import partial

from controlplane.head.head import Head
from controlplane.head.jobs import Jobs
from controlplane.model.epochs import AttemptName, Restoration, Sighting, Testimony, parse_attempt, seal
from controlplane.model.jobs import Job, Span, Step, literal
from controlplane.model.records import Attempt, JobRecord, StepRecord
from controlplane.scheduler.admission import describe
from controlplane.scheduler.work import LiveJob, LiveStep, LiveTask

log = logging.getLogger(__name__)
NO_COMMAND = ("sh", "-c", "echo 'its command was lost with the head; submit the job again' >&2; exit 1")


class Adoption:
    def __init__(
        self, head: Head, jobs: Jobs, restored: Restoration, hold: Callable[[LiveJob, str], None]
    ) -> None:
        self._head, self._scheduler, self._jobs = head, head.scheduler, jobs
        self._restored, self._hold, self._now = restored, hold, head.now().wall

    def take(self, testimonies: Mapping[str, Testimony], secret: str) -> None:
        found: dict[str, dict[str, Sighting]] = {}
        for node, testimony in testimonies.items():
            for attempt, sighting in testimony.present.items():
                if sighting and node in sighting.nodes and _is_sealed(attempt, sighting, secret):
                    found.setdefault(attempt, {})[node] = sighting
                elif attempt not in self._scheduler.open:
                    log.warning("%s has the attempt %r, with no proof that a head sent it.", node, attempt)
        named = [(name, attempt) for attempt in found if (name := parse_attempt(attempt))]
        # The newest first, since it has replaced the others of its task.
        for name, attempt_id in sorted(named, key=lambda pair: -pair[0].serial):
            if attempt_id not in self._scheduler.open:
                sightings = found[attempt_id]
                self._adopt(name, _attempt(attempt_id, name, sightings), next(iter(sightings.values())))
        for node, testimony in testimonies.items():
            self._miss(node, testimony)

    def _miss(self, node: str, testimony: Testimony) -> None:
        """What the backup has on the node, and the node does not, has most likely run to its end."""
        given_up = [task for task in self._scheduler.missing.values() if task.attempt.silent_node == node]
        for task in [*self._scheduler.floor.tasks[node].values(), *given_up]:
            if task.job.record.dispatcher == "nanny" and task.attempt.id not in testimony.present:
                self._hold(task.job, f"task {task.name} was on {node}, and has ended since the backup")
                if task.record.open_attempt:
                    self._close(task, "how it ended was lost with the head")

    def _adopt(self, name: AttemptName, attempt: Attempt, sighting: Sighting) -> None:
        job = self._scheduler.jobs.get(name.job)
        if self._is_over(name):
            log.info("Attempt %s is not adopted: it has ended, been replaced or been cancelled.", attempt.id)
        elif job and (place := _place_for(job, name)):
            step, position = place
            if (task := step.tasks.get(position)) and task.record.open_attempt:
                self._close(task, "it was replaced after the backup")
            self._scheduler.on_found(step, position, attempt, self._now)
            log.info("Task %s of job %d is adopted from %s.", name.task, name.job, attempt.nodes[0])
        else:
            self._stand_in(name, attempt, sighting)

    def _is_over(self, name: AttemptName) -> bool:
        """Whether the head knows that the attempt is not to go on."""
        store, live = self._head.store, self._scheduler.jobs.get(name.job)
        if not (record := live.record if live else store.job(name.job)):
            return name.job <= self._restored.last_job
        if record.cancelled and record.hold:
            return True
        if name.step not in record.steps:
            return False
        step = live.steps[name.step].spec if live else store.spec(name.job).step(name.step)
        if (position := _position(step, name.number)) is None:
            return False
        task = live.steps[name.step].tasks.get(position) if live else None
        stored = task.record if task else store.task(name.job, name.step, position)
        last = parse_attempt(stored.attempts[-1].id) if stored and stored.attempts else None
        return last is not None and last.serial >= name.serial

    def _stand_in(self, name: AttemptName, attempt: Attempt, sighting: Sighting) -> None:
        """A job of one task, which runs to its end and delivers to the usual place, but cannot run again."""
        head = self._head
        keeps_id = sighting.alone and name.job not in self._scheduler.jobs and not head.store.job(name.job)
        step = Step(
            name=name.step,
            command=NO_COMMAND,
            array=(Span(name.number, name.number, 1),),
            nodes=len(attempt.nodes),
            slots=sighting.slots,
            memory=sighting.memory,
            gpus=len(sighting.gpus),
            to=literal(f"{sighting.folder.rstrip('/')}/muster-{name.job}/{name.task}"),
            retries=0,
        )
        title = sighting.job_name if keeps_id else f"{sighting.job_name[:150]} ({name.task} of {name.job})"
        # Its umask and its own destination were lost with the head, and either may have kept others out.
        spec = Job(title, sighting.folder, (step,), umask=0o077)
        record = JobRecord(
            id=name.job if keeps_id else self._jobs.next_id(),
            owner=sighting.user,
            name=title,
            dispatcher="nanny",
            priority=0,
            needs=describe(step),
            submitted_at=attempt.started_at,
            steps={step.name: StepRecord(1, sighting.time)},
        )
        attempt.restartable = False
        job = self._scheduler.on_submit(record, spec, {}, self._now, limited=False)
        self._scheduler.on_found(job.steps[step.name], 0, attempt, self._now)
        head.store.save_spec(record.id, None, spec)
        log.info(
            "Task %s of job %d is newer than the backup, and goes on as job %d.",
            name.task,
            name.job,
            record.id,
        )
        if not keeps_id and (original := self._scheduler.jobs.get(name.job)) and original.record.hold:
            self._hold(
                original, f"its task {name.task} began after the backup, and goes on as job {record.id}"
            )

    def _close(self, task: LiveTask, detail: str) -> None:
        attempt = task.attempt.id
        self._scheduler.on_doubted(task, detail, self._now)
        self._head.after_commit(partial(self._head.dispatchers["nanny"].release, task, attempt, True))


def _is_sealed(attempt: str, sighting: Sighting, secret: str) -> bool:
    expected = seal(secret, attempt, sighting.user, sighting.folder, sighting.nodes)
    return hmac.compare_digest(sighting.seal.encode(), expected.encode())


def _attempt(attempt_id: str, name: AttemptName, sightings: Mapping[str, Sighting]) -> Attempt:
    first = next(iter(sightings.values()))
    return Attempt(
        id=attempt_id,
        nodes=first.nodes,
        started_at=name.serial / 1e6,
        restartable=first.restartable,
        # No node has this incarnation, so one that lacks its part is never sent the order again.
        incarnations=dict.fromkeys(first.nodes, "adopted"),
        gpus={node: sighting.gpus for node, sighting in sightings.items() if sighting.gpus},
    )


def _place_for(job: LiveJob, name: AttemptName) -> tuple[LiveStep, int] | None:
    step = job.steps.get(name.step)
    if (
        not step
        or (position := _position(step.spec, name.number)) is None
        or job.record.dispatcher != "nanny"
    ):
        return None
    if position < step.record.opened:
        task = step.tasks.get(position)
        return (step, position) if task and not task.record.delivering else None
    # The tasks before it would be queued too, which is wrong while the step waits for another.
    in_turn = step.record.ready_at is not None or step.record.size == 1
    return (step, position) if step.has_unopened and in_turn else None


def _position(step: Step, index: int) -> int | None:
    before = 0
    for indices in [span.indices for span in step.array] or [range(step.size)]:
        if index in indices:
            return before + indices.index(index)
        before += len(indices)
    return None
