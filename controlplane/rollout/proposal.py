"""From what the admin asks for to a run, with the plan that is shown before it starts."""

import math
import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace

from msgspec import Struct

from controlplane.boot.ledger import Ledger
from controlplane.client import Client
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.images import Image
from controlplane.model.imaging import Imaging, Verdict
from controlplane.model.machines import Machine
from controlplane.model.nodes import REIMAGE
from controlplane.model.views import NodeView
from controlplane.provision.progress import folded
from controlplane.rollout import gate, rollback, runs, words
from controlplane.rollout.hardware import bars_the_suite, holds, kind_of, seen_of
from controlplane.rollout.node import Report
from controlplane.rollout.phases import reboot_due
from controlplane.rollout.planning import Standing, plan_moves
from controlplane.rollout.waves import PAIR, UNDER_WAY, Move, Pace, Stage, Waves, preview


class Request(Struct, kw_only=True):
    named: dict[str, str]  # each node's image, as the inventory names it
    ids: dict[str, str]  # of the images that have been built for this run, by the name or id asked for
    image: str | None = None  # in place of the inventory's
    head_image: str | None = None  # the inventory's for the head
    declared: list[str] = []
    needs_playbook: list[str] = []
    retry_rejected: bool = False
    limit: str | None = None
    failures: str | None = None
    patience: float = 20.0


class Proposed(Struct):
    text: str
    reboots: int
    needs_leave: bool
    has_work: bool


@dataclass
class Proposal:
    ledger: Ledger
    client: Client
    manifests: Mapping[str, Image]
    request: Request
    run: runs.Run

    def make(self, reports: Mapping[str, Report]) -> Proposed:
        """Fills in the run."""
        run, wanted = self.run, self._wanted()
        views = {view.name: view for view in self.client.nodes(info=True)}
        nodes = {
            name: self._standing(node, wanted[name], reports.get(name), views.get(name))
            for name, node in self._records(wanted, reports).items()
        }
        absent = [report for name, report in reports.items() if name in nodes and not nodes[name].present]
        run.obstacles = {report.node: report.obstacle for report in absent if report.obstacle}
        verdicts = self._verdicts_once_confirmed(nodes)
        # Where the admin has named the image, a rejection is an error. Otherwise nodes do without it.
        insists = run.command == "reimage" or (run.command == "rollout" and self.request.image is not None)
        moves = self._moves(nodes, verdicts, views, retreat=not insists)
        refusals = self._refusals(nodes, verdicts)
        run.waves = waves = Waves(moves, self._pace(len(moves)))
        run.claims, run.needs_playbook = frozenset(), frozenset(self.request.needs_playbook)
        run.refusals = tuple(refusals if insists else ())
        if run.refusals and not waves.at(*UNDER_WAY):
            raise MusterError("\n".join(refusals))
        behind = self.ledger.every(runs.Behind)
        run.releases = tuple(
            name
            for name, node in nodes.items()
            if (name in behind and name not in moves and behind[name].image != node.current)
            or (_is_drained(views.get(name)) and not node.drained)
        )

        order = preview(deepcopy(waves), {name: node.seen for name, node in nodes.items()})
        text = words.Plan(self.manifests, verdicts, nodes, waves, order, run.obstacles).text(
            words.jobs_on(self.client, moves.keys()), refusals + self._notes(nodes, views, verdicts, waves)
        )
        agreed = {
            name
            for name, move in waves.at(Stage.OFF).items()
            if name in behind and behind[name].image == move.image
        }
        reboots = sum(nodes[name].booted != moves[name].image for name in moves.keys() - agreed)
        return Proposed(
            text, reboots, bool(reboots or run.rejects), bool(moves or run.rejects or run.releases)
        )

    def _verdicts_once_confirmed(self, nodes: Mapping[str, Standing]) -> dict[str, Verdict]:
        request, run, verdicts = self.request, self.run, self.ledger.verdicts()
        if run.command == "rollback":
            named = [request.ids[request.image]] if request.image else None
            spreads = self.ledger.every(rollback.Spread)
            run.rejects = tuple(named or rollback.spread_last(spreads, nodes.values(), verdicts))
            for image in run.rejects:
                verdicts[image] = Verdict(
                    image=image, name=self._name(image), approved=False, at=run.began, report=""
                )
                rollback.must_have_way_back(image, nodes.values(), verdicts)
        elif request.retry_rejected:
            run.pardons = tuple(
                {node.wanted for node in nodes.values() if gate.is_rejected(verdicts.get(node.wanted))}
            )
        return {image: verdict for image, verdict in verdicts.items() if image not in run.pardons}

    def _moves(
        self,
        nodes: Mapping[str, Standing],
        verdicts: Mapping[str, Verdict],
        views: Mapping[str, NodeView],
        retreat: bool,
    ) -> dict[str, Move]:
        run, everyone = self.run, self.ledger.nodes()
        taken = {
            image: gate.canaries(
                image, None if image in run.pardons else self.ledger.get(gate.Admitted, image), everyone
            )
            for image in {node.wanted for node in nodes.values()} - verdicts.keys()
        }
        # A rejected image that is tried again is no way back, and needs its canaries like a new one.
        pardoned = {
            image for image, admitted in self.ledger.every(gate.Admitted).items() if admitted.pardoned
        }
        suspect = pardoned.union(run.pardons) - verdicts.keys()
        nodes = {
            name: replace(node, previous=None) if node.previous in suspect else node
            for name, node in nodes.items()
        }
        moves = plan_moves(nodes, verdicts, taken, named=run.command not in runs.EXCLUSIVE, retreat=retreat)
        for name, move in moves.items():
            if move.canary and name in views and (bars := bars_the_suite(views[name])):
                raise BadInput(
                    f"{name} is {bars[0]}, so it cannot try an image that is not approved; name another"
                )
        return {name: move for name, move in moves.items() if nodes[name].present or run.command != "reimage"}

    def _refusals(self, nodes: Mapping[str, Standing], verdicts: Mapping[str, Verdict]) -> list[str]:
        if self.run.command == "rollback":
            return []
        wanted = sorted({node.wanted for node in nodes.values()})
        found = [why for image in wanted if (why := gate.refusal("", image, verdicts.get(image), set()))]
        if self.run.command == "reimage":
            absent = [name for name, node in nodes.items() if not node.present]
            for why, names in words.by_obstacle(absent, self.run.obstacles).items():
                off = f"{names} does not answer over SSH; start it, or use --fresh"
                found.append(f"{names} is out of reach: {why}" if why else off)
        return found

    def _wanted(self) -> dict[str, str | None]:
        request = self.request
        if self.run.command == "rollback":
            return dict.fromkeys(request.named)
        if request.image is None:
            return {name: request.ids[image] for name, image in request.named.items()}
        image, nodes = request.ids[request.image], list(request.named)
        if self.run.command == "rollout":
            # An image goes to the nodes that are meant to run one of its name. One of a new name goes to all.
            name = self._name(image)
            meant = [
                node for node, named in request.named.items() if name == self._name(named, unknown=named)
            ]
            elsewhere = any(node.machine.image == name for node in self.ledger.nodes().values())
            nodes = meant if meant or elsewhere or name == request.head_image else nodes
        return dict.fromkeys(nodes, image)

    def _name(self, image: str, unknown: str = "") -> str:
        found = (
            each.name for each in self.manifests.values() if len(image) > 7 and each.id.startswith(image)
        )
        return next(found, unknown)

    def _records(self, wanted: Mapping[str, object], reports: Mapping[str, Report]) -> dict[str, Imaging]:
        """A disk knows best what is on it. Nodes that are to be installed are left to install.yml."""
        records = {}
        for name in wanted:
            node = self.ledger.get(Imaging, name) or Imaging(machine=Machine(name=name))
            status = reports[name].status if name in reports and node.machine.boot != "adopted" else None
            if (
                status
                and status.current
                and (status.current, status.previous) != (node.current, node.previous)
            ):
                node.current, node.previous = status.current, status.previous
                self.ledger.put(node, name)
            if node.current and not (node.armed and node.armed.until > time.time()):
                records[name] = node
            elif self.run.command == "reimage":
                raise BadInput(f"{name} is yet to be installed; use `muster install {name}`")
        return records

    def _standing(
        self, node: Imaging, wanted: str | None, report: Report | None, view: NodeView | None
    ) -> Standing:
        assert node.current
        status = report.status if report else None
        untouched = status and [phase.name for phase in node.phases[-1:]] == ["draining"]
        drained = _is_drained(view) and not untouched
        return Standing(
            wanted=wanted or node.current,
            current=node.current,
            previous=node.previous,
            booted=status.booted if status else None,
            present=bool(status or (drained and reboot_due(node))),
            drained=drained,
            declared=node.machine.name in self.request.declared,
            kind=kind_of(view, node.machine.boot),
            seen=seen_of(view),
        )

    def _pace(self, moving: int) -> Pace:
        request, imaged = self.request, len(self.ledger.nodes()) - 1
        if self.run.command == "reimage":
            return Pace(max(1, moving), moving + 1, request.patience, first_wave=max(1, moving))
        limit = _count(request.limit, imaged) or max(PAIR, imaged // 4)
        failures = _count(request.failures, imaged) or max(PAIR, imaged // 20)
        return Pace(limit, failures, request.patience, limit if self.run.command == "rollback" else PAIR)

    def _notes(
        self,
        nodes: Mapping[str, Standing],
        views: Mapping[str, NodeView],
        verdicts: Mapping[str, Verdict],
        waves: Waves,
    ) -> list[str]:
        notes: dict[str, list[str]] = {}
        for name in self._wanted().keys() - nodes.keys():
            notes.setdefault("Left to `muster install`", []).append(name)
        for name, node in nodes.items():
            move, named = waves.moves.get(name), self.request.named[name]
            if move and move.excused:
                notes.setdefault(f"Stays {' and '.join(holds(views[name]))}", []).append(name)
            strays = move and self._name(move.image) != named and not move.image.startswith(named)
            if strays and self.request.image and self.run.command != "rollback":
                note = f"The next site.yml offers to undo this, unless you change muster_image from {named}"
                notes.setdefault(note, []).append(name)
            if gate.is_rejected(verdicts.get(move.image if move else node.current)):
                notes.setdefault("Stays on a rejected image", []).append(name)
        return [f"{note}: {folded(names)}" for note, names in notes.items()]


def _is_drained(view: NodeView | None) -> bool:
    return bool(view and any(drain.owner == REIMAGE for drain in view.drains))


def _count(amount: str | None, of: int) -> int:
    if amount and amount.endswith("%"):
        return max(1, math.floor(of * int(amount[:-1]) / 100))
    return int(amount or 0)
