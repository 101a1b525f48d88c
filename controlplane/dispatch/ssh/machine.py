"""One machine that is reached over SSH: whether it answers, and the way to each user's directories on it."""

import asyncio
import logging
import shlex
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import partial

from controlplane.dispatch.base import Desk
from controlplane.dispatch.portable.berth import Berth, Dropped
from controlplane.dispatch.portable.order import DEFAULT_PATH
from controlplane.dispatch.portable.polling import Bulk, Pace
from controlplane.dispatch.ssh import facts
from controlplane.dispatch.ssh.link import TIMEOUT, Link
from controlplane.model.errors import MusterError
from controlplane.model.nodes import Liveness, Profile
from controlplane.model.records import User
from controlplane.model.settings import SshHost
from controlplane.system import streams
from controlplane.system.daemon import background

log = logging.getLogger(__name__)

BECOME = """
user=$1 uid=$2; shift 2; cd /
found=$(id -u -- "$user" 2>/dev/null) || { echo "user $user has no account" >&2; exit 1; }
[ "$found" = "$uid" ] || { echo "user $user has uid $found, and $uid on the head" >&2; exit 1; }
[ "$(id -u)" = "$uid" ] || set -- setpriv --reuid="$uid" --regid="$(id -g -- "$user")" --init-groups -- "$@"
exec "$@"
"""


class Machine:
    def __init__(self, desk: Desk, dispatcher: str, host: SshHost, listed: bool) -> None:
        """A `listed` one is in the setting ssh_hosts. The others are known through their nannies."""
        self._desk, self._dispatcher, self._host, self._listed = desk, dispatcher, host, listed
        self.name = host.name
        self.pace = Pace(desk.settings.poll)
        self.trouble = ""  # why it is out of reach
        self._link = Link(host.host, host.port or desk.settings.ssh_port, desk.settings)
        self._berths: dict[User, Berth] = {}
        self._pulses = Bulk(self._take_pulse)
        self._profile: Profile | None = None

    @property
    def has_nanny(self) -> bool:
        """One that is gone counts until its tasks have been given up."""
        node, tasks = self._desk.roster.nodes.get(self.name), self._desk.scheduler.floor.tasks[self.name]
        if not (node and node.profile.has_nanny):
            return False
        its_tasks = any(task.job.record.dispatcher != self._dispatcher for task in tasks.values())
        return its_tasks or node.state not in (Liveness.LOST, Liveness.LEFT)

    def berth(self, user: User) -> Berth:
        if user not in self._berths:
            scratch, shell = self._desk.settings.ssh_scratch, partial(self._run_as, user)
            self._berths[user] = Berth(self._desk, user, scratch, shell, launches=True)
        return self._berths[user]

    async def watch(self) -> None:
        while True:
            node = self._desk.roster.nodes.get(self.name)
            if not self._listed and node and node.profile.host != self._link.address[0]:
                self._link.address = node.profile.host, self._link.address[1]
                self._link.cut()
            if self._listed or (node and (self.trouble or self._desk.scheduler.floor.tasks[self.name])):
                await self.answers()
            await asyncio.sleep(self._desk.settings.heartbeat)

    async def answers(self) -> bool:
        return await self._pulses.ask(None)

    def hang_up(self) -> None:
        self._link.cut()

    async def _take_pulse(self, _: list[None]) -> bool:
        desk, roster = self._desk, self._desk.roster
        try:
            load = float((await self._ask("cat /proc/loadavg")).split()[0])
            if self._listed and not self._profile:
                self._profile = facts.profile(self._host, self._link.address[1], await self._ask(facts.ASK))
        except (Dropped, MusterError, TimeoutError, ValueError, IndexError) as error:
            self._link.cut()
            self._lose(str(error) or "it does not answer")
            return False
        self.trouble = ""
        if self._profile and not self.has_nanny:
            if self.name not in roster.nodes or roster.nodes[self.name].profile != self._profile:
                desk.apply(roster.on_announce(self.name, self._profile, desk.now()))
            desk.apply(roster.on_heard(self.name, desk.now(), load))
        desk.apply(roster.on_reach(self.name, self._dispatcher, True))
        return True

    def _lose(self, trouble: str) -> None:
        desk, is_news = self._desk, not self.trouble
        if trouble != self.trouble:
            log.warning("%s cannot be reached over SSH: %s.", self.name, trouble)
        self.trouble, self._profile = trouble, None
        if is_news and self.name in desk.roster.nodes:
            desk.apply(desk.roster.on_reach(self.name, self._dispatcher, False))
            background(self._report(trouble))

    async def _report(self, trouble: str) -> None:
        if self.name in self._desk.roster.nodes:
            await self._desk.report_bad(self.name, f"over SSH, {trouble}")

    async def _ask(self, script: str) -> str:
        command = shlex.join(["sh", "-c", script])
        async with asyncio.timeout(3 * TIMEOUT), aclosing(self._link.run(command, urgent=True)) as pieces:
            return b"".join([piece async for piece in pieces]).decode(errors="replace")

    async def _run_as(
        self, user: User, command: Sequence[str], feed: streams.Pieces | None
    ) -> AsyncGenerator[bytes, None]:
        become = ["sh", "-c", BECOME, "muster", user.name, str(user.uid)]
        line = shlex.join(["exec", "env", "-i", f"PATH={DEFAULT_PATH}", *become, *command])
        try:
            # Only the pulse knocks at a door that was shut.
            if self.trouble:
                raise Dropped(self.trouble)
            async with aclosing(self._link.run(line, feed)) as pieces:
                async for piece in pieces:
                    yield piece
        except Dropped as error:
            self._lose(str(error))
            raise Dropped(f"{self.name} cannot be reached over SSH: {error}") from None
        except MusterError as error:
            raise MusterError(f"on {self.name}, {error}") from None
