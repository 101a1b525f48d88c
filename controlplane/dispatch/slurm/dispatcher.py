"""Running attempts through Slurm. One is over when Slurm says so, and its nodes are there to confirm it."""

import asyncio
import shutil
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from functools import partial
from weakref import WeakValueDictionary

from msgspec.structs import replace

from controlplane.dispatch.base import Desk
from controlplane.dispatch.portable import order
from controlplane.dispatch.portable.berth import REVOKED, Berth, Sighting
from controlplane.dispatch.portable.ending import read_ending
from controlplane.dispatch.portable.follower import TROUBLES, Follower, in_words
from controlplane.dispatch.portable.polling import Bulk, Pace
from controlplane.dispatch.slurm import commands, queue, request
from controlplane.dispatch.slurm.batches import Batch, Batches
from controlplane.dispatch.slurm.nodes import Nodes
from controlplane.dispatch.slurm.queue import Element, Entry, Verdict
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.jobs import Job
from controlplane.model.nodes import Liveness, Node
from controlplane.model.records import Ending, Outcome, User
from controlplane.scheduler.work import LiveStep, LiveTask
from controlplane.system import streams

PROGRAMS = ("sbatch", "scancel", "scontrol", "sinfo", "squeue")
PLAIN_WAITS = ("None", "Priority", "Resources")


class SlurmDispatcher(Follower):
    places = True

    def __init__(self, name: str, desk: Desk) -> None:
        super().__init__(name, desk)
        self._spool = desk.settings.slurm_spool or ""
        self._nodes = Nodes(desk, name)
        self._batches = Batches(desk, name, self._nodes)
        self._pace = Pace(desk.settings.poll)
        self._queue, self._traces = Bulk(queue.read), Bulk(self._batches.trace)
        self._cancels = Bulk(queue.cancel)
        self._handovers: WeakValueDictionary[LiveStep, Bulk[LiveTask, dict[str, Ending]]] = (
            WeakValueDictionary()
        )
        self._berths: dict[User, Berth] = {}
        self._users: dict[str, User] = {attempt: batch.user for attempt, batch in self._batches.of.items()}
        self._limits: dict[str, str] = {}
        self._extending = asyncio.Lock()

    async def open(self) -> None:
        if not self._spool:
            raise BadInput(
                "the slurm dispatcher needs the setting slurm_spool: a folder with mode 1777 "
                "that the head shares with Slurm's nodes"
            )
        if missing := [program for program in PROGRAMS if not shutil.which(program)]:
            raise BadInput(f"the slurm dispatcher needs {missing[0]} on the head; install slurm-client")
        self.resume(self._users)

    async def run(self) -> None:
        await self._nodes.watch()

    def check(self, job: Job, owner: User) -> None:
        order.check(job, self.name)
        offered = {name: Node(name, node.profile, Liveness.UP, 0) for name, node in self._nodes.known.items()}
        request.check(job, self._nodes.described(), offered)

    def steer(self, task: LiveTask) -> None:
        self._pace.hurry()

    def node_changed(self, name: str) -> None:
        self._nodes.changed(name)

    def take_over(self, attempt: str) -> bool:
        return attempt in self._batches.of

    def occupies(self, name: str) -> bool:
        return self._nodes.occupied(name)

    async def probe(self, name: str) -> bool | None:
        if name not in self._nodes.known or self.desk.roster.nodes[name].profile.has_nanny:
            return None
        with suppress(KeyError, *TROUBLES):
            return (await self._nodes.survey())[name].responds
        return False

    async def follow(self, task: LiveTask) -> Ending | None:
        attempt = task.attempt
        berth = self._berth(self._users.setdefault(attempt.id, task.job.record.owner))
        if ending := await self.persist(attempt.id, partial(self._hand_over, task, berth)):
            return ending
        batch = self._batches.of[attempt.id]
        if batch.job is None:
            await self.persist(attempt.id, partial(self._traces.ask, batch))
        entry = await self._await_end(task, berth, batch) if batch.job else None
        return await self.persist(attempt.id, partial(self._conclude, task, attempt.id, berth, batch, entry))

    async def clear(self, attempt: str, keep: bool) -> None:
        self._limits.pop(attempt, None)
        if user := self._users.pop(attempt, None):
            await self.sweep(self._berth(user), attempt, keep)
            self._batches.forget(attempt)

    async def _hand_over(self, task: LiveTask, berth: Berth) -> Ending | None:
        if task.attempt.id in self._batches.of:
            return None
        if task.attempt.stop:
            return Ending(task.attempt.stop)
        together = self._handovers.setdefault(task.step, Bulk(partial(self._batches.hand_over, berth)))
        return (await together.ask(task)).get(task.attempt.id)

    async def _await_end(self, task: LiveTask, berth: Berth, batch: Batch) -> Entry | None:
        """Its last entry in the queue, unless Slurm has forgotten it."""
        assert batch.job
        attempt = task.attempt
        element = Element(batch.user.uid, batch.job, batch.attempts.index(attempt.id))
        self._limits[attempt.id] = batch.limit
        self._pace.hurry()
        while True:
            await self._pace.beat()
            try:
                entry = (await self._queue.ask(element)).get(element)
                if not entry or entry.state in queue.FINAL or attempt.id not in self.desk.scheduler.open:
                    return entry
                await self._accompany(task, berth, element, entry)
            except TROUBLES as error:
                self.warn(attempt.id, in_words(error))

    async def _accompany(self, task: LiveTask, berth: Berth, element: Element, entry: Entry) -> None:
        attempt, limit = task.attempt, order.limit(task)
        self._place(task, attempt.id, entry.nodes if entry.state == "RUNNING" else [])
        if attempt.stop and entry.state != "COMPLETING":
            await self._cancels.ask(element)
        if attempt.nodes and (sighting := await berth.look(attempt.id)):
            await berth.ship_logs(task, attempt.id, sighting)
        if self._limits.get(attempt.id) != limit:
            await berth.put(attempt.id, "limit", limit)
            async with self._extending:
                await queue.extend(element, request.minutes(task.step))
            self._limits[attempt.id] = limit
        held = entry.state == "PENDING" and entry.reason not in PLAIN_WAITS
        self.warn(attempt.id, f"it waits in Slurm as {element}: {entry.reason}" if held else "")

    async def _conclude(
        self, task: LiveTask, attempt: str, berth: Berth, batch: Batch, entry: Entry | None
    ) -> Ending | None:
        sighting, stop = await berth.revoke(attempt), task.attempt.stop
        verdict = queue.VERDICTS.get(entry.state) if entry else None
        if verdict and stop and verdict[0] is Outcome.CANCELLED:
            verdict = stop, ""
        if sighting and sighting.claim != REVOKED:
            ending = await self._ending(task, attempt, berth, sighting, verdict)
            return await berth.collect(task, attempt, sighting, ending)
        if stop:
            return Ending(stop)
        if batch.refusal and not batch.job:
            return Ending(Outcome.FAILED, f"Slurm refused it: {batch.refusal}", hopeless=True)
        if sighting is None:
            return Ending(Outcome.LOST, f"its directory in {berth.root} is gone")
        if not batch.job:
            await asyncio.sleep(self.desk.settings.heartbeat)
            return None
        if verdict or not entry:
            return Ending(*(verdict or queue.VERDICTS["CANCELLED"]))
        self._place(task, attempt, entry.nodes)
        detail = f"Slurm could not start it on {entry.nodelist}; has that node {berth.root}, and this user?"
        return Ending(Outcome.STAGING_FAILED, detail)

    async def _ending(
        self, task: LiveTask, attempt: str, berth: Berth, sighting: Sighting, verdict: Verdict | None
    ) -> Ending:
        """Of one that began."""
        said, claimed = sighting.said, sighting.claim.split(",")
        nodes = [name for name in dict.fromkeys(claimed) if name in self._nodes.known]
        self._place(task, attempt, nodes, said.ago + said.took if said else 0)
        if not said:
            # Slurm ends a job whose node is down, but the job's processes only when that node is back.
            await berth.stop(attempt)
            known = await self._nodes.survey()
            for name in task.attempt.nodes or claimed:
                if name in known and (not known[name].responds or "down" in known[name].states):
                    raise MusterError(f"{name} is down in Slurm, and the task may still run there")
            return Ending(*(verdict or (Outcome.LOST, "the process that kept it was killed")))
        ending = read_ending(said, task, claimed[0])
        # Slurm also calls a node failed whose slurmd alone is silent, while the task does all its work.
        if (
            ending.outcome is Outcome.SUCCEEDED
            and verdict == queue.VERDICTS["NODE_FAIL"]
            and len(claimed) == 1
        ):
            return ending
        if verdict and ending.outcome not in (Outcome.TIMED_OUT, Outcome.OUT_OF_MEMORY):
            return replace(ending, outcome=verdict[0], detail=verdict[1])
        return ending

    def _place(self, task: LiveTask, attempt: str, nodes: Sequence[str], ago: float = 0) -> None:
        if nodes and attempt in self.desk.scheduler.open and not task.attempt.nodes:
            self.desk.scheduler.on_placed(
                task, nodes, max(task.attempt.started_at, self.desk.now().wall - ago)
            )
            self.desk.changed()

    def _berth(self, user: User) -> Berth:
        if user not in self._berths:
            spool, shell = self._spool, partial(self._run_as, user)
            self._berths[user] = Berth(self.desk, user, spool, shell, launches=False)
        return self._berths[user]

    async def _run_as(
        self, user: User, command: Sequence[str], feed: streams.Pieces | None
    ) -> AsyncGenerator[bytes, None]:
        account = await self.desk.deliveries.accounts.of(user)
        async with aclosing(commands.stream(account.command(*command), feed)) as pieces:
            async for piece in pieces:
                yield piece
