"""Which nodes change to which image, and which of them are the canaries. There is no I/O here."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from controlplane.model.errors import BadInput, MusterError
from controlplane.model.imaging import Verdict
from controlplane.rollout.gate import CANARIES, is_rejected
from controlplane.rollout.waves import Move, Seen, Stage


@dataclass(frozen=True)
class Standing:
    """How one node stands. Images are named by id."""

    wanted: str
    current: str
    previous: str | None = None
    booted: str | None = None  # where the node has said
    present: bool = True  # it answers, or is in a reboot that an earlier run began
    drained: bool = False  # for a re-image
    declared: bool = False  # a canary, by the inventory
    kind: str = ""
    seen: Seen = field(default_factory=Seen)


def way_back(current: str, previous: str | None, verdicts: Mapping[str, Verdict]) -> str | None:
    """From a rejected image: the previous one, or else the last approved one of the same name."""
    if previous and not is_rejected(verdicts.get(previous)):
        return previous
    good = [each for each in verdicts.values() if each.approved and each.name == verdicts[current].name]
    return max(good, key=lambda each: each.at).image if good else None


def target(node: Standing, verdicts: Mapping[str, Verdict], retreat: bool) -> str:
    """A rejected image is given to no node. With `retreat`, those that run one leave it."""
    if not is_rejected(verdicts.get(node.wanted)):
        return node.wanted
    if retreat and is_rejected(verdicts.get(node.current)):
        return way_back(node.current, node.previous, verdicts) or node.current
    return node.current


def plan_moves(
    nodes: Mapping[str, Standing],
    verdicts: Mapping[str, Verdict],
    taken: Mapping[str, Set[str]],
    *,
    named: bool,
    retreat: bool,
) -> dict[str, Move]:
    """`taken` has the gate's canaries of each image. With `named`, the admin has picked the nodes."""
    moves = {}
    for name, node in nodes.items():
        image = target(node, verdicts, retreat)
        # A drain that an interrupted run has left is lifted only after a smoke job.
        if image != node.current or (node.present and (node.drained or node.booted != image)):
            moves[name] = Move(
                image=image,
                kind=node.kind,
                stage=Stage.WAITING if node.present else Stage.OFF,
                free=image in (node.current, node.previous, node.booted)
                and not _on_probation(name, image, verdicts, taken),
                excused=node.seen.held,
                stays_drained=node.drained,
            )
    for image in sorted({move.image for move in moves.values()}):
        new = [name for name, move in moves.items() if move.image == image and not move.free]
        if new := [name for name in new if nodes[name].present]:
            verdict, canaries = verdicts.get(image), taken.get(image, set())
            if not named:
                _choose_canaries(image, new, nodes, moves, verdict, canaries)
            elif not verdict:
                _take_named(image, new, moves, canaries)
    return moves


def _on_probation(
    name: str, image: str, verdicts: Mapping[str, Verdict], taken: Mapping[str, Set[str]]
) -> bool:
    """It got the image as a canary, and the suite has yet to finish there."""
    return image not in verdicts and name in taken.get(image, ())


def _take_named(image: str, new: list[str], moves: dict[str, Move], taken: Set[str]) -> None:
    if len(set(new) - taken) > max(0, CANARIES - len(taken)) or len(new) > CANARIES:
        others = f", and {' and '.join(sorted(taken)[:CANARIES])} had it first" if taken else ""
        raise BadInput(
            f"the image {image[:12]} is not approved, so only {CANARIES} nodes may try it{others}; "
            "re-image one or two, whose pass approves it, or use `muster rollout`"
        )
    for name in new:
        moves[name].canary = moves[name].pinned = moves[name].free = True


def _choose_canaries(
    image: str,
    new: list[str],
    nodes: Mapping[str, Standing],
    moves: dict[str, Move],
    verdict: Verdict | None,
    taken: Set[str],
) -> None:
    tried = set(verdict.kinds if verdict else ())

    def preference(name: str) -> tuple[object, ...]:
        node = nodes[name]
        return (
            name not in taken,
            not node.declared,
            not node.drained,
            not node.seen.idle,
            node.kind in tried,
            node.seen.busy,
        )

    def appoint(name: str, first: bool) -> None:
        move = moves.setdefault(name, Move(image=image, kind=nodes[name].kind))
        move.canary, move.free, move.pinned = True, first, name in taken or nodes[name].declared
        tried.add(move.kind)

    fit = [name for name in new if not nodes[name].seen.held]
    if not verdict or (not verdict.paired and len(fit) > 1):
        places = CANARIES if verdict else CANARIES - len(taken)
        for _ in range(CANARIES):
            if able := [name for name in fit if not moves[name].canary and (places > 0 or name in taken)]:
                appoint(chosen := min(able, key=preference), first=True)
                places -= chosen not in taken
        if not any(moves[name].canary for name in fit):
            # Nodes that run it already can try it with no reboot.
            for name in _incumbents(image, nodes, moves, taken):
                appoint(name, first=True)
        for name in fit:
            if nodes[name].declared and not moves[name].canary:
                appoint(name, first=False)
    for name in sorted(fit, key=preference):
        if nodes[name].kind not in tried:
            appoint(name, first=False)


def _incumbents(
    image: str, nodes: Mapping[str, Standing], moves: Mapping[str, Move], taken: Set[str]
) -> list[str]:
    found = [
        name
        for name, node in nodes.items()
        if node.current == image and node.present and not node.seen.held and name not in moves
    ]
    if not found:
        whom = f"it has gone to {' and '.join(sorted(taken)[:CANARIES])}" if len(taken) >= CANARIES else ""
        raise MusterError(
            f"no node is available as a canary for the image {image[:12]}: "
            + (
                f"{whom}; re-image one of those"
                if whom
                else "all are drained, blacklisted or outside their hours; free one"
            )
        )
    return sorted(found, key=lambda name: (not nodes[name].seen.idle, nodes[name].seen.busy))[:CANARIES]
