"""Handing attempts to Slurm: those of a step that are ready together go as one array."""

import asyncio
import logging
import re
import secrets
from pathlib import Path
from typing import Literal

from msgspec import Struct

from controlplane.dispatch.base import Desk
from controlplane.dispatch.portable import order
from controlplane.dispatch.portable.berth import Berth
from controlplane.dispatch.portable.follower import TROUBLES, in_words
from controlplane.dispatch.portable.ledger import Ledger
from controlplane.dispatch.slurm import queue, request
from controlplane.dispatch.slurm.commands import output
from controlplane.dispatch.slurm.nodes import Nodes
from controlplane.model.errors import MusterError
from controlplane.model.records import Ending, Outcome, User
from controlplane.scheduler.work import LiveTask

log = logging.getLogger(__name__)
# Refusals that time may cure. A submit limit goes by its name: Slurm's sentence mentions one for any limit.
_PASSING = re.compile(
    r"unable to contact|timed out|temporarily|try again|zero bytes|connection|authentication|SubmitJob",
    re.IGNORECASE,
)


class Batch(Struct):
    name: str  # its array has this as its comment
    user: User
    attempts: list[str]  # by position in the array
    limit: str  # the time that they were given
    job: int | None = None  # until sbatch has answered, Slurm may or may not have it
    refusal: str = ""  # sbatch's, if it will not pass
    format: Literal[1] = 1


class Batches:
    def __init__(self, desk: Desk, name: str, nodes: Nodes) -> None:
        self._desk, self._nodes = desk, nodes
        self._ledger = Ledger(Path(desk.settings.state) / name, Batch)
        self.of = {attempt: batch for batch in self._ledger.read().values() for attempt in batch.attempts}

    async def hand_over(self, berth: Berth, tasks: list[LiveTask]) -> dict[str, Ending]:
        """Returns the endings of those that did not get as far as a batch."""
        attempts, step = {task.attempt.id: task for task in tasks}, tasks[0].step
        limit = order.limit(tasks[0])
        await self._nodes.survey()
        endings = await asyncio.gather(*(_stage(berth, task) for task in tasks))
        ended = {attempt: ending for attempt, ending in zip(attempts, endings, strict=True) if ending}
        if ready := [attempt for attempt in attempts if attempt not in ended]:
            batch = Batch(f"muster-{secrets.token_hex(8)}", step.job.record.owner, ready, limit)
            account = await self._desk.deliveries.accounts.of(batch.user)
            command = [
                *("sbatch", "--parsable", *self._desk.settings.slurm_options),
                *request.options(step, self._nodes.described()),
                *("--no-requeue", f"--array=0-{len(ready) - 1}", f"--comment={batch.name}"),
                *("--chdir=/", "--output=/dev/null"),
            ]
            await self._ledger.write(batch.name, batch)
            self.of |= dict.fromkeys(ready, batch)
            try:
                answer = await output(account.command(*command), request.script(berth.root, ready))
                if job := re.search(r"(?m)^([0-9]+)(;.*)?$", answer):
                    await self._record(batch, int(job[1]))
            except TROUBLES as error:
                log.warning("Slurm did not take tasks of job %d: %s.", step.job.record.id, in_words(error))
                batch.refusal = "" if _PASSING.search(in_words(error)) else in_words(error)
        return ended

    async def trace(self, batches: list[Batch]) -> None:
        """Learns whether Slurm has those whose sbatch gave no answer."""
        for batch in {batch.name: batch for batch in batches}.values():
            if batch.job is None and (job := await queue.find(batch.user, batch.name)):
                await self._record(batch, job)

    def forget(self, attempt: str) -> None:
        if (batch := self.of.pop(attempt, None)) and not any(map(self.of.get, reversed(batch.attempts))):
            self._ledger.strike(batch.name)

    async def _record(self, batch: Batch, job: int) -> None:
        batch.job = job
        await self._ledger.write(batch.name, batch)


async def _stage(berth: Berth, task: LiveTask) -> Ending | None:
    try:
        await berth.stage(task)
    except (MusterError, OSError) as error:
        return Ending(Outcome.STAGING_FAILED, f"on the head, {in_words(error)}")
    return Ending(task.attempt.stop) if task.attempt.stop else None
