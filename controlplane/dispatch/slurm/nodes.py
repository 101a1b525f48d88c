"""Slurm's nodes in the roster, and Muster's drains in Slurm."""

import asyncio
import logging
import re
from contextlib import suppress
from typing import NamedTuple

from controlplane.dispatch.base import Desk
from controlplane.dispatch.portable.follower import in_words
from controlplane.dispatch.portable.polling import Bulk
from controlplane.dispatch.slurm.commands import output
from controlplane.model.errors import MusterError
from controlplane.model.nodes import NODE_NAME, Drain, Facts, Liveness, Node, Profile

log = logging.getLogger(__name__)
MARK = "muster: "  # starts the reason of each drain that Muster set
CLOSED = {"drain", "down", "fail"}
# A size of 0 leaves a field as wide as it is.
FIELDS = ("NodeList", "NodeAddr", "Port", "CPUs", "Memory", "Gres", "StateComplete", "Reason")
SINFO = ("sinfo", "--noheader", "--all", "--Node", "--Format=" + ",".join(f"{field}:0|" for field in FIELDS))
_LINE = re.compile(rf"(?m)^({NODE_NAME})\|([^|]*)\|([0-9]+)\|([0-9]+)\|([0-9]+)\|([^|]*)\|([^|]*)\|(.*)\|$")
_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,(]+)?:([0-9]+)(?![^,(])")


class SlurmNode(NamedTuple):
    profile: Profile
    states: frozenset[str]
    reason: str

    @property
    def responds(self) -> bool:
        return not self.states & {"not_responding", "unknown", "future", "powered_down"}

    @property
    def closed(self) -> bool:
        return bool(self.states & CLOSED)


def parse_nodes(listing: str) -> dict[str, SlurmNode]:
    nodes = {}
    for name, host, port, cpus, megabytes, gres, states, reason in _LINE.findall(listing):
        memory, gpus = int(megabytes) * 2**20, sum(map(int, _GPUS.findall(gres)))
        facts = Facts("", "", "", "", int(cpus), 0, memory, gpus, None)
        profile = Profile(
            facts, host, int(port), int(cpus), memory, tuple(map(str, range(gpus))), has_nanny=False
        )
        nodes[name] = SlurmNode(profile, frozenset(states.lower().split("+")), reason)
    return nodes


class Nodes:
    def __init__(self, desk: Desk, engine: str) -> None:
        self._desk, self._engine = desk, engine
        self.known: dict[str, SlurmNode] = {}
        self._surveys = Bulk(self._survey)
        self._wake = asyncio.Event()
        self._trouble = ""

    async def watch(self) -> None:
        while True:
            self._wake.clear()
            try:
                await self.survey()
                await self._mirror_all_drains()
                self._trouble = ""
            except (MusterError, OSError) as error:
                if self._trouble != (trouble := in_words(error)):
                    log.warning("Slurm's nodes are not up to date: %s.", trouble)
                self._trouble = trouble
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), self._desk.settings.heartbeat)

    def changed(self, name: str) -> None:
        if name in self.known:
            self._wake.set()

    def occupied(self, name: str) -> bool:
        """Whether any job of Slurm's is on it, or could be by now in spite of Muster's drain."""
        node, seen = self._desk.roster.nodes[name], self.known.get(name)
        if not seen:
            return node.engine == self._engine
        unheeded = bool(node.drains or node.ban) and not seen.closed
        return unheeded or bool(seen.states & {"allocated", "mixed", "completing"})

    async def survey(self) -> dict[str, SlurmNode]:
        return await self._surveys.ask(None)

    def described(self) -> list[Node]:
        """With all that their nannies know, where they have one."""
        roster = self._desk.roster.nodes
        return [
            roster.get(name) or Node(name, node.profile, Liveness.LOST, 0)
            for name, node in self.known.items()
        ]

    async def _survey(self, _: list[None]) -> dict[str, SlurmNode]:
        desk, roster = self._desk, self._desk.roster
        self.known = parse_nodes(await output(SINFO))
        for name, seen in self.known.items():
            node = roster.nodes.get(name)
            if seen.responds and not (node and node.profile.has_nanny):
                if not node or node.profile != seen.profile:
                    desk.apply(roster.on_announce(name, seen.profile, desk.now()))
                desk.apply(roster.on_heard(name, desk.now()))
        for name, node in roster.nodes.items():
            if name in self.known:
                desk.apply(roster.on_engine(name, self._engine))
            elif node.engine == self._engine:
                desk.apply(roster.on_engine(name, None) + roster.on_resume(name, self._engine))
        return self.known

    async def _mirror_all_drains(self) -> None:
        """A node whose update Slurm refuses does not hold up the others."""
        refusals = []
        for name in list(self.known):
            try:
                await self._mirror_drains(name)
            except MusterError as error:
                refusals.append(f"{name}: {error}")
        if refusals:
            raise MusterError(refusals[0])

    async def _mirror_drains(self, name: str) -> None:
        """Each side shows the other's drains, and lifts only its own."""
        desk, seen, node = self._desk, self.known.get(name), self._desk.roster.nodes.get(name)
        if not (seen and node):
            return
        reasons = [
            drain.reason or drain.owner for drain in node.drains.values() if drain.owner != self._engine
        ]
        reasons += [f"blacklisted: {node.ban.comment}"] if node.ban else []
        ours = seen.reason.startswith(MARK)
        if not seen.closed or ours:
            desk.apply(desk.roster.on_resume(name, self._engine))
        elif self._engine not in node.drains:
            desk.apply(desk.roster.on_drain(name, Drain(self._engine, seen.reason, desk.now().wall)))

        # A node that Slurm itself set down would come back by itself, in the middle of a rollout.
        if reasons and "drain" not in seen.states and (not seen.closed or seen.reason == "Not responding"):
            reason = MARK + re.sub(r'[\s"\0]+', " ", reasons[0])[:200].strip()
            await self._update(name, "State=DRAIN", f"Reason={reason}")
        elif not reasons and ours and seen.closed:
            self.known[name] = seen._replace(states=seen.states - CLOSED)
            await self._update(name, "State=RESUME")

    async def _update(self, name: str, *changes: str) -> None:
        await output(["scontrol", "update", f"NodeName={name}", *changes])
        self._wake.set()
