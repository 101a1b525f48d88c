"""Running attempts over SSH. One that may have begun is waited for until its machine says that it is over."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from controlplane.dispatch.base import Desk
from controlplane.dispatch.portable import order
from controlplane.dispatch.portable.berth import REVOKED, Berth, Dropped, Sighting
from controlplane.dispatch.portable.ending import read_ending
from controlplane.dispatch.portable.follower import Follower, in_words
from controlplane.dispatch.portable.ledger import Ledger
from controlplane.dispatch.ssh.machine import Machine
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.jobs import Job
from controlplane.model.records import Ending, Outcome, User
from controlplane.model.settings import SshHost
from controlplane.roster.hours import parse_hours
from controlplane.scheduler.work import LiveTask


class Sent(Struct):
    node: str
    host: str
    user: User
    may_have_begun: bool = False
    format: Literal[1] = 1


class SshDispatcher(Follower):
    def __init__(self, name: str, desk: Desk) -> None:
        super().__init__(name, desk)
        self._ledger = Ledger(Path(desk.settings.state) / name, Sent)
        self._sent = self._ledger.read()
        self._machines: dict[str, Machine] = {}
        self._limits: dict[str, str] = {}

    async def open(self) -> None:
        settings = self.desk.settings
        if not settings.ssh_key:
            raise BadInput("the ssh dispatcher needs the setting ssh_key, the file with its private key")
        for setting in ("ssh_key", "ssh_known_hosts"):
            if not Path(getattr(settings, setting)).is_file():
                raise BadInput(f"setting {setting}: there is no file {getattr(settings, setting)}")
        for host in settings.ssh_hosts:
            parse_hours(host.hours)
            self._add(host, listed=True)
        self.resume(self._sent)

    async def run(self) -> None:
        await asyncio.Event().wait()

    def check(self, job: Job, owner: User) -> None:
        order.check(job, self.name)
        if any(step.nodes > 1 for step in job.steps):
            raise BadInput(
                f"the {self.name} dispatcher cannot honour nodes: it runs a task on one machine; "
                "use --dispatcher nanny or slurm"
            )
        if (login := self.desk.settings.ssh_login) not in ("root", owner.name):
            raise BadInput(
                f"the {self.name} dispatcher logs in as {login}, so it cannot act for {owner.name}"
            )

    def steer(self, task: LiveTask) -> None:
        if sent := self._sent.get(task.attempt.id):
            self._machine(sent).pace.hurry()

    def node_changed(self, name: str) -> None:
        """The scheduler sees to that."""

    def take_over(self, attempt: str) -> bool:
        if (sent := self._sent.get(attempt)) and not sent.may_have_begun:
            del self._sent[attempt]
            self._ledger.strike(attempt)
        return attempt in self._sent

    async def probe(self, name: str) -> bool | None:
        machine = self._machines.get(name)
        return await machine.answers() if machine and not machine.has_nanny else None

    async def close(self) -> None:
        await super().close()
        for machine in self._machines.values():
            machine.hang_up()

    async def follow(self, task: LiveTask) -> Ending | None:
        attempt, (node,) = task.attempt, task.attempt.nodes
        sent = self._sent.setdefault(
            attempt.id, Sent(node, self.desk.roster.nodes[node].profile.host, task.job.record.owner)
        )
        machine = self._machine(sent)
        berth = machine.berth(sent.user)
        if not sent.may_have_begun:
            try:
                await self._ledger.write(attempt.id, sent)
                self._limits[attempt.id] = order.limit(task)
                await berth.stage(task)
                if attempt.stop:
                    return Ending(attempt.stop)
                sent.may_have_begun = True
                await self._ledger.write(attempt.id, sent)
            except Dropped:
                await asyncio.sleep(self.desk.settings.poll)
                return None
            except (MusterError, OSError) as error:
                return Ending(Outcome.STAGING_FAILED, in_words(error))
            with suppress(Dropped, MusterError):
                await berth.launch(attempt.id, node)
        machine.pace.hurry()
        while True:
            await machine.pace.beat()
            if ending := await self.persist(attempt.id, partial(self._tend, task, attempt.id, berth, node)):
                return ending

    async def clear(self, attempt: str, keep: bool) -> None:
        self._limits.pop(attempt, None)
        if sent := self._sent.pop(attempt, None):
            await self.sweep(self._machine(sent).berth(sent.user), attempt, keep)
            self._ledger.strike(attempt)

    async def _tend(self, task: LiveTask, attempt: str, berth: Berth, node: str) -> Ending | None:
        if attempt not in self.desk.scheduler.open:
            return None
        sighting, stop = await berth.look(attempt), task.attempt.stop
        if sighting is None:
            return Ending(stop or Outcome.LOST, f"its directory on {node} is gone")
        if sighting.said:
            return await berth.collect(task, attempt, sighting, read_ending(sighting.said, task, node))
        if sighting.claim == REVOKED:
            return Ending(stop or Outcome.LOST)
        if sighting.claim:
            await self._accompany(task, attempt, berth, sighting)
        elif stop:
            await berth.revoke(attempt)
        else:
            await berth.launch(attempt, node)
        self.warn(attempt, "")
        return None

    async def _accompany(self, task: LiveTask, attempt: str, berth: Berth, sighting: Sighting) -> None:
        if task.attempt.stop:
            await berth.stop(attempt)
        elif self._limits.get(attempt) != (limit := order.limit(task)):
            await berth.put(attempt, "limit", limit)
            self._limits[attempt] = limit
        await berth.ship_logs(task, attempt, sighting)

    def _machine(self, sent: Sent) -> Machine:
        return self._machines.get(sent.node) or self._add(SshHost(sent.node, sent.host), listed=False)

    def _add(self, host: SshHost, listed: bool) -> Machine:
        machine = self._machines[host.name] = Machine(self.desk, self.name, host, listed)
        self.spawn(machine.watch())
        return machine
