"""The order in which nodes change image. What is seen and the time go in and orders come out, with no I/O."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

PAIR = 2
# A busy node that has had to give up its place is waited for this many times longer at its next try.
BACKOFF = 4


class Stage(StrEnum):
    WAITING = "waiting"
    FETCHING = "fetching"
    READY = "ready"
    DRAINING = "draining"
    GOING = "going"
    DONE = "done"
    DROPPED = "dropped"  # left in service as it was
    STUCK = "stuck"  # left drained
    OFF = "off"


UNDER_WAY = (Stage.WAITING, Stage.FETCHING, Stage.READY, Stage.DRAINING, Stage.GOING)


class Move(Struct, kw_only=True, omit_defaults=True):
    """One node's way to one image."""

    image: str
    kind: str = ""  # of hardware
    stage: Stage = Stage.WAITING
    canary: bool = False
    pinned: bool = False  # no other node may stand in for this canary
    free: bool = False  # it need not wait for the image to be approved
    back: bool = False  # it undoes a failure, and goes on even after a halt
    excused: bool = False  # something else kept work off the node before it began
    stays_drained: bool = False  # it was drained already, and may be in the middle of a trial
    behind: bool = False  # it is off, and has been drained
    since: float = 0.0  # of its present wait to be idle
    overruns: int = 0  # how often it has outlasted such a wait


class Pace(Struct, frozen=True):
    limit: int  # nodes out of service at once
    failures: int  # so many halt it
    patience: float
    first_wave: int = PAIR


class Waves(Struct):
    moves: dict[str, Move]
    pace: Pace
    completed: int = 0  # waves so far, the canaries' aside
    failures: dict[str, str] = {}
    halted: str = ""

    def at(self, *stages: Stage) -> dict[str, Move]:
        return {name: move for name, move in self.moves.items() if move.stage in stages}

    @property
    def size(self) -> int:
        return min(self.pace.limit, self.pace.first_wave << min(self.completed, 32))

    def fail(self, name: str, why: str) -> None:
        """The caller decides what becomes of the node."""
        self.failures[name] = f"{self.failures[name]}\n{why}" if name in self.failures else why
        if self.moves[name].canary:
            self.halt(f"the canary {name} failed")
        elif len(self.failures) >= self.pace.failures:
            self.halt(f"{len(self.failures)} failed, which is muster_rollout_failures")

    def halt(self, why: str) -> None:
        self.halted = self.halted or why


class Seen(NamedTuple):
    idle: bool = True
    busy: int = 0
    held: bool = False  # something other than a re-image keeps work off it


@dataclass
class Orders:
    fetch: list[str] = field(default_factory=list)
    drain: list[str] = field(default_factory=list)
    release: list[str] = field(default_factory=list)
    go: list[str] = field(default_factory=list)


def turn(waves: Waves, seen: Mapping[str, Seen], approved: Set[str], now: float) -> Orders:
    """Each order to fetch or to go is carried out, and its end recorded, before the next turn."""
    orders = Orders()
    _note_overruns(waves, seen, now)
    due = _due(waves, approved)
    if not (due or waves.halted) and waves.at(*UNDER_WAY):
        waves.halt("no canary is left to try the image")
    for name, move in waves.at(*UNDER_WAY).items():
        if name not in due and move.stage is Stage.DRAINING:
            move.stage = Stage.READY
            orders.release += [name] * (not move.stays_drained)
        if waves.halted and not move.back:
            move.stage = Stage.DROPPED

    # Nodes that are out of service do not wait for others' downloads.
    if not (go := _wave(waves, due, seen)):
        orders.fetch = [name for name in due if waves.moves[name].stage is Stage.WAITING]
    for name in orders.fetch:
        waves.moves[name].stage = Stage.FETCHING
    for name in go:
        waves.moves[name].stage = Stage.GOING
    if go:
        orders.go = go
        waves.completed += not (waves.moves[go[0]].canary or waves.moves[go[0]].back)
    elif not orders.fetch:
        _fill(waves, due, seen, now, orders)
    return orders


def _note_overruns(waves: Waves, seen: Mapping[str, Seen], now: float) -> None:
    for name, move in waves.at(Stage.DRAINING).items():
        if not seen[name].idle and now - move.since > waves.pace.patience * BACKOFF ** min(move.overruns, 20):
            move.overruns, move.since = move.overruns + 1, now
        if move.canary and move.overruns and not (move.pinned or seen[name].idle):
            _find_stand_in(waves, move, seen)


def _find_stand_in(waves: Waves, canary: Move, seen: Mapping[str, Seen]) -> None:
    alike = [
        (not seen[name].idle, move.overruns, seen[name].busy, name)
        for name, move in waves.at(Stage.WAITING, Stage.READY).items()
        if (move.image, move.kind) == (canary.image, canary.kind)
        and not (move.canary or move.free or seen[name].held)
        and (seen[name].idle or move.overruns < canary.overruns)
    ]
    if alike:
        other = waves.moves[min(alike)[-1]]
        other.canary, other.free, canary.canary, canary.free = True, canary.free, False, False


def _due(waves: Waves, approved: Set[str]) -> list[str]:
    """Those whose turn has come. A canary that is busy for long holds up only its own kind."""
    pending = waves.at(*UNDER_WAY)
    untried = {(move.image, move.kind) for move in pending.values() if move.canary}
    allowed = {
        name: move
        for name, move in pending.items()
        if move.back or not waves.halted
        if move.free or move.image in approved
        if move.canary or move.free or (move.image, move.kind) not in untried
    }
    if any(move.canary and not move.overruns for move in allowed.values()):
        return [name for name, move in allowed.items() if move.canary or move.back or move.stays_drained]
    return list(allowed)


def _wave(waves: Waves, due: list[str], seen: Mapping[str, Seen]) -> list[str]:
    """The idle ones go once the rest are idle too, or have outlasted their wait."""
    draining = {name: move for name in due if (move := waves.moves[name]).stage is Stage.DRAINING}
    idle = [name for name in draining if seen[name].idle]
    if back := [name for name in idle if draining[name].back]:
        return back
    if any(not (seen[name].idle or move.overruns) for name, move in draining.items()):
        return []
    if canaries := [name for name in idle if draining[name].canary]:
        return [name for name in canaries if draining[name].image == draining[canaries[0]].image][:PAIR]
    return idle


def _fill(waves: Waves, due: list[str], seen: Mapping[str, Seen], now: float, orders: Orders) -> None:
    """Drains the next nodes. One that has outlasted its wait gives its place to any with a better chance."""

    def rank(name: str) -> tuple[object, ...]:
        move, node = waves.moves[name], seen[name]
        draining = move.stage is Stage.DRAINING
        settled = draining and (node.idle or not move.overruns or move.stays_drained)
        fresh_canary = move.canary and not move.overruns
        group = move.image if fresh_canary else ""
        first = not settled, not move.stays_drained, not fresh_canary, group
        return *first, not node.idle, move.overruns, not draining, node.busy

    places = waves.pace.limit - len(waves.at(Stage.STUCK))
    if due and places <= 0 and not waves.halted:
        waves.halt("the nodes that failed fill muster_rollout_limit")
        return
    fresh_canaries = any(waves.moves[name].canary and not waves.moves[name].overruns for name in due)
    wave = PAIR if fresh_canaries else waves.size
    out = [name for name, move in waves.at(*UNDER_WAY).items() if move.stays_drained and name not in due]
    places = max(1, places - len(out))
    for name in sorted(due, key=rank):
        move = waves.moves[name]
        lingers = move.overruns > 0 and not seen[name].idle  # it takes a place, but is no part of the wave
        if places > 0 and (lingers or wave > 0):
            places, wave = places - 1, wave - (not lingers)
            if move.stage is Stage.READY:
                move.stage, move.since = Stage.DRAINING, now
                orders.drain.append(name)
        elif move.stage is Stage.DRAINING and lingers and not move.stays_drained:
            move.stage = Stage.READY
            orders.release.append(name)
        elif move.stage is Stage.DRAINING:
            places -= 1


def preview(waves: Waves, seen: Mapping[str, Seen]) -> list[list[str]]:
    """The waves as they would go if the nodes became idle in order, and none failed. It uses `waves` up."""
    calm = {name: node._replace(idle=True) for name, node in seen.items()}
    approved: set[str] = {move.image for move in waves.moves.values()} - {
        move.image for move in waves.moves.values() if move.canary and move.free
    }
    found = []
    while waves.at(*UNDER_WAY):
        orders = turn(waves, calm, approved, 0)
        for name in orders.fetch:
            waves.moves[name].stage = Stage.READY
        for name in orders.go:
            waves.moves[name].stage = Stage.DONE
            approved.add(waves.moves[name].image)
        found += [orders.go] * bool(orders.go)
    return found
