"""The nodes, their liveness, and what keeps work off them."""

import math
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

from controlplane.model.errors import BadInput, MusterError, suggest
from controlplane.model.nodes import Ban, Drain, Facts, Liveness, Node, Profile
from controlplane.model.settings import HeadSettings
from controlplane.roster.hours import Window, longest_window, parse_hours, window
from controlplane.roster.matches import Matches


class Now(NamedTuple):
    wall: float  # for records and hours
    steady: float  # for leases, which a step of the wall clock must not shorten


@dataclass(frozen=True)
class SaveNode:
    node: Node


@dataclass(frozen=True)
class DropNode:
    name: str


@dataclass(frozen=True)
class NodeChanged:
    """Something that bears on what the node may run, as a sentence for the log."""

    name: str
    news: str


RosterEffect = SaveNode | DropNode | NodeChanged


@dataclass
class Pulse:
    heard: float
    frozen_by: float  # from then on, whatever it could lose to another node has surely frozen
    load: float = 0.0


class Roster:
    def __init__(
        self, settings: HeadSettings, stored: Iterable[Node], lease_in_force: float, now: Now
    ) -> None:
        """`lease_in_force` is the longest that a node may hold from before this start."""
        self._settings = settings
        self._zone = ZoneInfo(settings.time_zone)
        self._suspect_after = 2.5 * settings.heartbeat
        self._margin = max(1.0, settings.lease / 10)
        self._ticked = now.steady
        self._unsaved: set[str] = set()
        self._save_latest = self._save_quiet = math.inf
        self._barred: set[tuple[str, str]] = set()

        self.nodes = {node.name: node for node in stored}
        self.matches = Matches(self.nodes)
        frozen_by = now.steady + max(lease_in_force, settings.lease) + self._margin
        self.pulses = {name: Pulse(now.steady, frozen_by) for name in self.nodes}
        for node in self.nodes.values():
            if node.state not in (Liveness.LOST, Liveness.LEFT):
                node.state, node.trouble = Liveness.SUSPECT, "not heard since the head started"
        # Not heard since the head started or slept. Such nodes all dial at once, and get through in turn.
        self._awaited = set(self.nodes)
        self._crowded_until = -math.inf

    # What nodes say, and their silence

    def on_announce(self, name: str, profile: Profile, now: Now) -> list[RosterEffect]:
        parse_hours(profile.hours)
        node = self.nodes.setdefault(name, Node(name, profile, Liveness.UP, now.wall))
        node.profile, node.state, node.trouble, node.seen_at = profile, Liveness.UP, "", now.wall
        self.pulses.setdefault(name, Pulse(now.steady, now.steady))
        self.matches.refresh(name)
        self.on_heard(name, now)
        return [SaveNode(node), NodeChanged(name, f"is up at {profile.host}:{profile.port}")]

    def on_heard(
        self, name: str, now: Now, load: float = 0.0, lease_left: float = 0.0, leaving: bool = False
    ) -> list[RosterEffect]:
        """Any traffic counts. The node may yet hold a longer lease than the one that it gets now."""
        node, pulse = self.nodes[name], self.pulses[name]
        pulse.heard, pulse.load, node.seen_at = now.steady, load, now.wall
        pulse.frozen_by = now.steady + max(self._settings.lease, lease_left) + self._margin
        if name in self._awaited:
            self._awaited.remove(name)
            self._crowded_until = now.steady + self._suspect_after
        self._save_later(name, now)
        return self._become(node, Liveness.LEAVING if leaving else Liveness.UP, "", now)

    def on_unreachable(self, name: str, trouble: str, now: Now) -> list[RosterEffect]:
        """Its connection closed, or it failed a probe. Its next word clears it."""
        node = self.nodes[name]
        return (
            []
            if node.state in (Liveness.LOST, Liveness.LEFT)
            else self._become(node, Liveness.SUSPECT, trouble, now)
        )

    def on_leave(self, name: str, now: Now) -> list[RosterEffect]:
        """It has been told to. From then on its own reports say so."""
        return self._become(self.nodes[name], Liveness.LEAVING, "", now)

    def on_sign_off(self, name: str, now: Now) -> list[RosterEffect]:
        return self._become(self.nodes[name], Liveness.LEFT, "", now)

    def on_tick(self, now: Now) -> list[RosterEffect]:
        if now.steady - self._ticked > self._suspect_after:
            # It was the head that slept, so the nodes' silence means nothing.
            for pulse in self.pulses.values():
                pulse.heard = now.steady
                pulse.frozen_by = max(pulse.frozen_by, now.steady + self._settings.lease + self._margin)
            self._awaited = set(self.nodes)
        self._ticked = now.steady
        queueing = self._awaited if now.steady < self._crowded_until else ()

        effects: list[RosterEffect] = []
        for node in self.nodes.values():
            pulse = self.pulses[node.name]
            if (
                node.state in (Liveness.UP, Liveness.LEAVING)
                and now.steady > pulse.heard + self._suspect_after
            ):
                effects += self._become(node, Liveness.SUSPECT, "has gone silent", now)
            elif (
                node.state is Liveness.SUSPECT and now.steady > pulse.frozen_by and node.name not in queueing
            ):
                effects += self._become(node, Liveness.LOST, node.trouble, now)
        if now.steady >= min(self._save_quiet, self._save_latest):
            effects += self.unsaved()
        return effects

    def unsaved(self) -> list[RosterEffect]:
        effects: list[RosterEffect] = [SaveNode(self.nodes[name]) for name in sorted(self._unsaved)]
        self._unsaved.clear()
        self._save_latest = self._save_quiet = math.inf
        return effects

    def _become(self, node: Node, state: Liveness, trouble: str, now: Now) -> list[RosterEffect]:
        if node.state is state:
            return []
        node.state, node.trouble = state, trouble
        self._save_later(node.name, now)
        self._save_quiet = now.steady + self._settings.liveness_quiet
        return [NodeChanged(node.name, f"is now {state}" + (f": {trouble}" if trouble else ""))]

    def _save_later(self, name: str, now: Now) -> None:
        self._unsaved.add(name)
        self._save_latest = min(self._save_latest, now.steady + self._settings.liveness_latest)

    # What admins, health checks and dispatchers say

    def on_expect(self, name: str, now: Now) -> list[RosterEffect]:
        """Lists a node that is yet to be heard, so that it can be drained before its first word."""
        if name in self.nodes:
            return []
        unknown = Profile(Facts("", "", "", "", 0, 0, 0, 0, None), host="", port=0, slots=1, memory=0)
        self.nodes[name] = Node(name, unknown, Liveness.LOST, now.wall, trouble="has never been heard")
        self.pulses[name] = Pulse(now.steady, now.steady)
        self.matches.refresh(name)
        return self._changed(name, "is expected")

    def on_drain(self, name: str, drain: Drain) -> list[RosterEffect]:
        self.nodes[name].drains[drain.owner] = drain
        return self._changed(name, f"is drained by {drain.owner}: {drain.reason}")

    def on_resume(self, name: str, owner: str) -> list[RosterEffect]:
        """Lifts that owner's drain and no other."""
        lifted = self.nodes[name].drains.pop(owner, None)
        return self._changed(name, f"is no longer drained by {owner}") if lifted else []

    def on_health(self, name: str, problems: dict[str, str], now: Now) -> list[RosterEffect]:
        """Each failing check holds a drain of its own."""
        wanted = {f"health:{check}": problem for check, problem in problems.items()}
        held = {owner for owner in self.nodes[name].drains if owner.startswith("health:")}
        effects = [effect for owner in sorted(held - wanted.keys()) for effect in self.on_resume(name, owner)]
        for owner in sorted(wanted.keys() - held):
            effects += self.on_drain(name, Drain(owner, wanted[owner], now.wall))
        return effects

    def on_blacklist(self, name: str, ban: Ban | None) -> list[RosterEffect]:
        self.nodes[name].ban = ban
        return self._changed(name, f"is blacklisted: {ban.comment}" if ban else "is off the blacklist")

    def on_engine(self, name: str, engine: str | None) -> list[RosterEffect]:
        if self.nodes[name].engine == engine:
            return []
        self.nodes[name].engine = engine
        return self._changed(name, f"now belongs to {engine or 'the built-in engine'}")

    def on_reach(self, name: str, dispatcher: str, reachable: bool) -> list[RosterEffect]:
        """A node with a healthy nanny may still refuse SSH."""
        if reachable == ((name, dispatcher) not in self._barred):
            return []
        self._barred ^= {(name, dispatcher)}
        return [NodeChanged(name, f"{'can' if reachable else 'cannot'} be reached by {dispatcher}")]

    def on_forget(self, name: str) -> list[RosterEffect]:
        self.must_be_gone(name)
        del self.nodes[name], self.pulses[name]
        self._unsaved.discard(name)
        self._awaited.discard(name)
        self._barred = {barred for barred in self._barred if barred[0] != name}
        self.matches.refresh(name)
        return [DropNode(name), NodeChanged(name, "is forgotten")]

    def _changed(self, name: str, news: str) -> list[RosterEffect]:
        return [SaveNode(self.nodes[name]), NodeChanged(name, news)]

    # Questions

    def find(self, typed: str) -> Node:
        """By name, or by `host:port`."""
        if typed in self.nodes:
            return self.nodes[typed]
        found = [
            node
            for node in self.nodes.values()
            if typed.lower() in (node.name.lower(), f"{node.profile.host}:{node.profile.port}".lower())
        ]
        if not found:
            raise BadInput(f"there is no node {typed!r}; {suggest(typed, self.nodes)}")
        # A port that one node gave up may be another's by now.
        return max(found, key=lambda node: node.seen_at)

    def must_be_gone(self, name: str) -> None:
        if (state := self.nodes[name].state) not in (Liveness.LOST, Liveness.LEFT):
            raise MusterError(f"{name} is {state}; only a node that is lost or has left is forgotten")

    def serves(self, node: Node, dispatcher: str, passes: Set[str] = frozenset()) -> bool:
        """Another engine keeps off a node that is drained, so what passes the drain may use it."""
        ours = node.engine is None or not passes.isdisjoint(node.drains)
        return ours and (dispatcher != "nanny" or node.profile.has_nanny)

    def obstacle(
        self, node: Node, now: float, dispatcher: str | None = None, passes: Set[str] = frozenset()
    ) -> str | None:
        """Why the node takes no work now, if it takes none. `passes` are owners whose drains do not count."""
        if node.state is not Liveness.UP:
            return "signed off" if node.state is Liveness.LEFT else str(node.state)
        if node.ban:
            return "blacklisted"
        if node.drains and not node.drains.keys() <= passes:
            return "drained"
        if (node.name, dispatcher) in self._barred:
            return f"out of reach of {dispatcher}"
        return "outside its hours" if self.window(node, now)[0] > now else None

    def window(self, node: Node, now: float) -> Window:
        if not node.profile.hours:
            return -math.inf, math.inf
        return window(parse_hours(node.profile.hours), self._zone, now)

    def longest_window(self, node: Node, now: float) -> float:
        return (
            longest_window(parse_hours(node.profile.hours), self._zone, now)
            if node.profile.hours
            else math.inf
        )

    def long_leases_over(self, now: Now) -> bool:
        latest = now.steady + self._settings.lease + self._margin
        return all(pulse.frozen_by <= latest for pulse in self.pulses.values())

    def frozen_for(self, name: str, now: Now) -> float | None:
        """For how long a lost node's restartable tasks have surely been frozen."""
        overdue = now.steady - self.pulses[name].frozen_by
        return overdue if self.nodes[name].state is Liveness.LOST and overdue > 0 else None
