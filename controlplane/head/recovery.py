"""After a restore: hearing the nodes out, and holding each job that may have run since the backup.

The restore has put a hold on every unfinished job. One is lifted when all nodes vouch that nothing of the
job has come and gone, and is left to an admin otherwise.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

from controlplane.head.adoption import Adoption
from controlplane.head.head import Head
from controlplane.head.jobs import Jobs
from controlplane.model.epochs import Epoch, HeldJob, Holds, Restoration, Testimony, parse_attempt
from controlplane.model.errors import MusterError
from controlplane.model.records import Hold, State
from controlplane.model.units import counted
from controlplane.scheduler.work import LiveJob

log = logging.getLogger(__name__)
AWAITING = Hold("the head waits for its nodes to report", provisional=True)
# An attempt gets its serial a moment before it is stored, and so before a backup can have it.
LONGEST_COMMIT = 60.0
LOST_JOBS_KEPT = 10_000


class Recovery:
    def __init__(self, head: Head, jobs: Jobs, epoch: Epoch) -> None:
        self._head, self._jobs, self._epoch = head, jobs, epoch
        self._restored = epoch.restoration
        self._heard: dict[str, Testimony] = {}
        self._all_heard = asyncio.Event()
        if self._restored and self._restored.gathering:
            # The inventory also has the nodes that have joined since the backup.
            self._restored.silent |= set(head.settings.members or ()) - head.roster.nodes.keys()
            self._doubt_other_dispatchers()

    def awaits(self, node: str) -> bool:
        return bool(self._restored and (self._restored.gathering or node in self._restored.silent))

    def hear(self, node: str, testimony: Testimony, has_served: bool) -> bool:
        """Whether the node may join now. `has_served`: it was in an earlier epoch."""
        if not (restored := self._restored):
            return True
        if restored.gathering:
            if has_served or node in restored.silent:
                self._heard[node] = testimony
            if restored.silent <= self._heard.keys():
                self._all_heard.set()
            return False
        if has_served or node in restored.silent:
            self._weigh(restored, {node: testimony})
        return True

    async def gather(self) -> None:
        """Two nodes may have attempts of one task, so none thaws until all that answer have been heard."""
        if not (self._restored and self._restored.gathering):
            return
        settings, silent = self._head.settings, self._restored.silent
        log.info("Restored from a backup, and waiting for %s to report.", counted(len(silent), "node"))
        # Nodes that are newer than the backup have this long, for which a nanny may pause between tries.
        await asyncio.sleep(settings.heartbeat)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._all_heard.wait(), settings.lease if silent else 0)
        self._restored.gathering = False
        self._weigh(self._restored, self._heard)

    def holds(self) -> Holds:
        jobs = [
            HeldJob(job.id, job.name, job.owner.name, waiting, job.count(State.RUNNING), job.hold.reason)
            for job in (live.record for live in self._head.scheduler.jobs.values())
            if job.hold and (waiting := job.count(State.WAITING))
        ]
        if not (restored := self._restored):
            return Holds(jobs)
        silent = sorted(restored.silent - self._heard.keys())
        return Holds(jobs, restored.taken_at, silent, sorted(restored.lost_jobs))

    async def release(self, job_id: int) -> None:
        if self._restored and self._restored.gathering:
            raise MusterError("the head is still waiting for its nodes to report; try again in a minute")
        if not (job := self._head.scheduler.jobs.get(job_id)) or not job.record.hold:
            raise MusterError(f"job {job_id} is not held; `muster held` lists those that are")
        self._head.scheduler.on_hold(job, None)
        self._head.changed()
        await self._head.stored()

    def _doubt_other_dispatchers(self) -> None:
        """Their machines keep no account of what they ran."""
        scheduler = self._head.scheduler
        for job in self._provisional():
            if job.record.dispatcher != "nanny":
                self._hold(job, f"the {job.record.dispatcher} dispatcher cannot tell what ran since")
        for task in list(scheduler.open.values()):
            dispatcher = self._head.dispatchers[task.job.record.dispatcher]
            if (
                dispatcher.name != "nanny"
                and task.job.record.hold
                and not dispatcher.take_over(task.attempt.id)
            ):
                scheduler.on_doubted(task, "the backup does not say whether it began", self._head.now().wall)

    def _weigh(self, restored: Restoration, testimonies: dict[str, Testimony]) -> None:
        head = self._head
        seen = {job for testimony in testimonies.values() for job in _jobs_in(testimony)}
        self._jobs.skip_past(max(seen, default=0))
        doubts = (self._unreliable(restored, *heard) for heard in testimonies.items())
        if doubt := next(filter(None, doubts), None):
            for job in self._provisional():
                self._hold(job, doubt)
        for node, testimony in testimonies.items():
            head.apply(head.roster.on_expect(node, head.now()))
            for job_id, serial in testimony.departed.items():
                if serial > restored.horizon and (ran := head.scheduler.jobs.get(job_id)):
                    self._hold(ran, f"some of it ran on {node} after the backup")
        Adoption(head, self._jobs, restored, self._hold).take(testimonies, self._epoch.secret)

        lost = {job for job in seen if job > restored.last_job and job not in head.scheduler.jobs}
        restored.lost_jobs = set(sorted(restored.lost_jobs | lost)[-LOST_JOBS_KEPT:])
        restored.silent -= testimonies.keys()
        silent = NodeSet.fromlist(restored.silent, resolver=RESOLVER_NOGROUP)
        waiting = f"{silent} may have run it, and has not reported"
        for job in self._provisional():
            head.scheduler.on_hold(job, Hold(waiting, provisional=True) if restored.silent else None)
        head.store.save_document(self._epoch)
        head.changed()
        log.info(
            "Heard %s after the restore, with %d still silent and %s held.",
            counted(len(testimonies), "node"),
            len(restored.silent),
            counted(len(self.holds().jobs), "job"),
        )

    def _unreliable(self, restored: Restoration, node: str, testimony: Testimony) -> str | None:
        known = self._head.roster.nodes.get(node)
        if not known or known.profile.incarnation != testimony.incarnation:
            return f"{node} has booted since the backup, and cannot tell what it ran before"
        if testimony.forgotten > (restored.taken_at - LONGEST_COMMIT) * 1e6:
            return f"{node} has run too many jobs since the backup to remember them all"
        return None

    def _provisional(self) -> list[LiveJob]:
        jobs = self._head.scheduler.jobs.values()
        return [job for job in jobs if job.record.hold and job.record.hold.provisional]

    def _hold(self, job: LiveJob, reason: str) -> None:
        self._head.scheduler.on_hold(job, Hold(reason))


def _jobs_in(testimony: Testimony) -> Iterable[int]:
    return {*testimony.departed, *(name.job for name in map(parse_attempt, testimony.present) if name)}
