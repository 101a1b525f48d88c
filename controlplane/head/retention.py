"""Forgetting finished jobs, and making room when the head's disk is full."""

import asyncio
import logging

from controlplane.head.head import Head

log = logging.getLogger(__name__)
AT_ONCE = 200


async def expire(head: Head) -> None:
    while True:
        await asyncio.sleep(min(60, head.settings.retention / 2))
        while jobs := _expired(head):
            head.scheduler.on_expired(set(jobs))
            # The files go first, since nothing would find them afterwards.
            for job in jobs:
                await asyncio.to_thread(head.spool.drop_job, job)
                await head.checkpoints.drop(job)
            for job in jobs:
                if job not in head.scheduler.jobs:
                    head.store.delete("jobs", job)
            await head.stored()
        await asyncio.to_thread(head.spool.drop_abandoned)
        head.spool.drop_unshared()


async def make_room(head: Head) -> None:
    """The large logs of finished jobs go early: their owners have had them, or have given them up."""
    while await head.spool.short_of_room.wait():
        log.warning("The disk of %s is too full for some inputs, logs or results.", head.spool.root)
        for job, path in await asyncio.to_thread(head.spool.large_logs):
            record = head.store.job(job)
            if not record or not record.state.final or job in head.scheduler.jobs:
                continue
            if record.cancelled or not any(task.undelivered for task in head.store.unsuccessful_tasks(job)):
                head.spool.drop_log(path)
        head.spool.drop_unshared()
        await asyncio.sleep(5)
        head.spool.short_of_room.clear()


def _expired(head: Head) -> list[int]:
    live = head.scheduler.jobs
    needed = {after.job for job in live.values() for after in job.spec.after}
    found = head.store.expired_jobs(head.now().wall - head.settings.retention, needed, AT_ONCE)
    return [job for job in found if job not in live]
