"""The head's one loop: schedule, commit what the cores have decided, and only then act on it."""

import asyncio
import logging
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from controlplane.dispatch.base import Dispatcher
from controlplane.dispatch.checkpoints import CheckpointStore
from controlplane.dispatch.courier import Receipt
from controlplane.dispatch.delivery import Deliveries
from controlplane.dispatch.spool import Spool
from controlplane.head.policy import chosen_policy
from controlplane.head.store import Batch, Store
from controlplane.model.errors import MusterError
from controlplane.model.nodes import Drain
from controlplane.model.records import Ending, JobRecord, Outcome, State
from controlplane.model.settings import HeadSettings
from controlplane.roster.roster import DropNode, NodeChanged, Now, Roster, RosterEffect, SaveNode
from controlplane.scheduler.effects import Decided, Deliver, Effect, Quarantine, Save, Start, Steer
from controlplane.scheduler.retries import doubts_checkpoint
from controlplane.scheduler.scheduler import Scheduler
from controlplane.scheduler.work import LiveTask
from controlplane.system import plugins
from controlplane.system.daemon import background

log = logging.getLogger(__name__)
LEASE_IN_FORCE = "lease_in_force"


@dataclass
class Tally:
    """Since this start, for the metrics."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    commits: int = 0
    commit_seconds: float = 0.0


class Head:
    def __init__(self, settings: HeadSettings) -> None:
        self.settings = settings
        self.store = Store(Path(settings.state) / "muster.db")
        self.spool = Spool(Path(settings.state) / "spool", settings.spool_reserve)
        self.checkpoints = CheckpointStore(
            self.spool,
            settings.checkpoint_generations,
            settings.checkpoint_budget,
            lambda job: job in self.scheduler.jobs,
        )
        self.deliveries = Deliveries(self.spool)
        self.cannot_store = ""
        self.stopping = False
        self.tally = Tally()

        self._wake = asyncio.Event()
        self._pass_due = True
        self._actions: list[Callable[[], object]] = []
        self._watchers: defaultdict[int, set[asyncio.Event]] = defaultdict(set)
        self._probes: dict[str, asyncio.Task[bool]] = {}
        self._committer = ThreadPoolExecutor(1)

        now = self.now()
        lease_in_force = max(self.store.meta(LEASE_IN_FORCE), settings.lease)
        self.store.save_meta(LEASE_IN_FORCE, lease_in_force)
        self._long_leases_out = lease_in_force > settings.lease
        self.roster = Roster(settings, self.store.nodes(), lease_in_force, now)

        kinds = {
            name: plugins.load("dispatchers", name)
            for name in {"nanny", settings.dispatcher, *settings.dispatchers}
        }
        engines = {name for name, kind in kinds.items() if kind.places}
        self.scheduler = Scheduler(
            settings, self.roster, chosen_policy(settings), self.store.usage(), engines
        )
        self._restore(set(kinds))
        for node in self.roster.nodes.values():
            if node.engine and node.engine not in engines:
                node.drains.pop(node.engine, None)
                node.engine = None
        self.dispatchers: dict[str, Dispatcher] = {
            name: kind(name, self) for name, kind in sorted(kinds.items())
        }
        self._take_effects()

    def _restore(self, dispatchers: set[str]) -> None:
        jobs = self.store.live_jobs()
        if orphans := [
            job for job, _, _ in jobs if job.dispatcher not in dispatchers and not job.state.final
        ]:
            raise MusterError(
                f"job {orphans[0].id} is unfinished and uses the dispatcher {orphans[0].dispatcher}; "
                "keep that among the setting `dispatchers` until its jobs are over"
            )
        earlier = filter(
            None, map(self.store.job, {after.job for _, spec, _ in jobs for after in spec.after})
        )
        self.scheduler.on_restart(jobs, {job.id: job.state for job in earlier}, self.now().wall)

    # The desk

    def now(self) -> Now:
        return Now(time.time(), time.monotonic())

    def apply(self, effects: Iterable[RosterEffect]) -> None:
        for effect in effects:
            match effect:
                case SaveNode(node):
                    self.store.save(node)
                case DropNode(name):
                    self.store.delete("nodes", name)
                case NodeChanged(name, news):
                    log.info("%s %s.", name, news)
                    for dispatcher in self.dispatchers.values():
                        dispatcher.node_changed(name)
            self.changed()

    def changed(self) -> None:
        self._pass_due = True
        self._wake.set()

    def after_commit(self, action: Callable[[], object]) -> None:
        self._actions.append(action)
        self._wake.set()

    async def stored(self) -> None:
        committed = asyncio.Event()
        self.after_commit(committed.set)
        await committed.wait()

    def ended(self, task: LiveTask, ending: Ending, silent_node: str | None = None) -> None:
        attempt, job, now = task.attempt, task.record.job, self.now().wall
        self.tally.outcomes[ending.outcome] += 1
        falls_back = False
        if attempt.resumed_from and doubts_checkpoint(attempt, ending, now):
            falls_back = min(self.checkpoints.generations(job, task.name), default=0) in range(
                1, attempt.resumed_from
            )
            if falls_back:
                self.checkpoints.discard_from(job, task.name, attempt.resumed_from)
        if len(task.record.attempts) > 1 and not ending.has_files:
            self.spool.results(job, task.name).unlink(missing_ok=True)
        self.scheduler.on_ended(task, ending, now, silent_node, falls_back)
        if task.record.delivering:
            self.deliveries.underway.add(attempt.id)
            # With nothing to deliver, one commit does.
            if not self.deliveries.request(task, ending):
                self._delivered(task, ending, Receipt())
        else:
            self.after_commit(partial(self._dispatcher(task).release, task, attempt.id, False))
        self.changed()

    async def report_bad(self, name: str, reason: str) -> bool:
        """However many complain, a node is probed once at a time."""
        if name not in self._probes:
            self._probes[name] = asyncio.create_task(self._probe(name, reason))
            self._probes[name].add_done_callback(lambda _: self._probes.pop(name))
        return await asyncio.shield(self._probes[name])

    async def _probe(self, name: str, reason: str) -> bool:
        answers = [await dispatcher.probe(name) for dispatcher in self.dispatchers.values()]
        answered = any(answers)
        log.info(
            "%s was reported bad (%r), and %s a probe.", name, reason, "answered" if answered else "failed"
        )
        if not answered and name in self.roster.nodes:
            self.apply(
                self.roster.on_unreachable(name, f"failed a probe after the report: {reason}", self.now())
            )
        return answered

    @contextmanager
    def watching(self, job: int) -> Iterator[asyncio.Event]:
        """An event that is set whenever the job has been stored as finished."""
        self._watchers[job].add(finished := asyncio.Event())
        try:
            yield finished
        finally:
            self._watchers[job].remove(finished)
            if not self._watchers[job]:
                del self._watchers[job]

    # The loops

    async def run(self) -> None:
        self._wake.set()
        while await self._wake.wait():
            self._wake.clear()
            if self._pass_due and not self.stopping:
                self._pass_due = False
                self.scheduler.schedule(self.now().wall)
            self._take_effects()
            batch, actions, self._actions = self.store.take_batch(), self._actions, []
            if batch:
                began = time.monotonic()
                await self._commit(batch)
                self.tally.commits += 1
                self.tally.commit_seconds += time.monotonic() - began
            for action in actions:
                try:
                    action()
                except Exception:
                    log.exception("An action failed, and the head goes on.")

    async def tick(self) -> None:
        while True:
            await asyncio.sleep(min(1, self.settings.heartbeat / 2))
            now = self.now()
            self.apply(self.roster.on_tick(now))
            if self._long_leases_out and self.roster.long_leases_over(now) and not self.stopping:
                self._long_leases_out = False
                self.store.save_meta(LEASE_IN_FORCE, self.settings.lease)
            # Hours open and reservations come due with no event to say so.
            self.changed()

    async def stop(self) -> None:
        """Stores that a long lease is about to be granted. Unless that succeeds, none is."""
        self.stopping = True
        self.store.save_meta(
            LEASE_IN_FORCE, max(self.store.meta(LEASE_IN_FORCE), self.settings.planned_lease)
        )
        self.apply(self.roster.unsaved())
        await asyncio.wait_for(self.stored(), 30)
        await asyncio.gather(*(dispatcher.close() for dispatcher in self.dispatchers.values()))

    async def _commit(self, batch: Batch) -> None:
        while True:
            try:
                await asyncio.get_running_loop().run_in_executor(self._committer, self.store.commit, batch)
            except sqlite3.OperationalError as error:
                if not self.cannot_store:
                    log.error(
                        "The database cannot be written (%s). Nothing starts or ends until it can.", error
                    )
                self.cannot_store = str(error)
                await asyncio.sleep(0.5)
            else:
                self.cannot_store = ""
                return

    def _take_effects(self) -> None:
        for effect in self.scheduler.effects():
            self._take(effect)

    def _take(self, effect: Effect) -> None:
        match effect:
            case Save(record):
                self.store.save(record)
                if isinstance(record, JobRecord) and record.state.final:
                    self._actions.append(partial(self._job_finished, record))
            case Start(task, attempt):
                self._actions.append(partial(self._if_open, attempt, self._dispatcher(task).start))
            case Steer(task) if task.record.open_attempt:
                self._actions.append(partial(self._if_open, task.attempt.id, self._dispatcher(task).steer))
            case Deliver(task, ending) if _awaits_delivery(task, ending):
                self.deliveries.underway.add(task.attempt.id)
                self._actions.append(lambda: background(self._deliver(task, ending)))
            case Quarantine(name, evidence):
                self.apply(self.roster.on_drain(name, Drain("quarantine", evidence, self.now().wall)))
            case Decided(sentence):
                log.info("%s%s.", sentence[0].upper(), sentence[1:])

    def _dispatcher(self, task: LiveTask) -> Dispatcher:
        return self.dispatchers[task.job.record.dispatcher]

    def _if_open(self, attempt: str, action: Callable[[LiveTask], None]) -> None:
        if task := self.scheduler.open.get(attempt):
            action(task)

    async def _deliver(self, task: LiveTask, ending: Ending) -> None:
        if _awaits_delivery(task, ending):
            request = self.deliveries.request(task, ending)
            receipt = await self.deliveries.deliver(request, task.job.record.owner) if request else Receipt()
            if _awaits_delivery(task, ending):
                self._delivered(task, ending, receipt)

    def _delivered(self, task: LiveTask, ending: Ending, receipt: Receipt) -> None:
        attempt = task.attempt.id

        def clear_away() -> None:
            self.deliveries.underway.discard(attempt)
            self._dispatcher(task).release(task, attempt, keep=bool(receipt.failure))
            if not receipt.failure:
                self.deliveries.clear(task, ending)
                if ending.outcome is Outcome.SUCCEEDED and task.step.spec.checkpoint:
                    background(self.checkpoints.drop(task.record.job, task.name))

        self.scheduler.on_delivered(task, receipt.notes, receipt.failure, self.now().wall)
        self.after_commit(clear_away)
        self.changed()

    def _job_finished(self, record: JobRecord) -> None:
        for watcher in self._watchers.get(record.id, ()):
            watcher.set()
        if record.state is State.SUCCEEDED and self.spool.has_files(record.id):
            background(asyncio.to_thread(self.spool.keep_only_logs, record.id))


def _awaits_delivery(task: LiveTask, ending: Ending) -> bool:
    """A task that was given up for lost may have been taken up again."""
    return task.record.delivering and task.attempt.ending is ending
