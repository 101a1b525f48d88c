"""The head's side of a run: it turns the waves' decisions into drains, records and orders for the nodes."""

import time
from collections.abc import Mapping, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from msgspec.structs import replace

from controlplane.boot.ledger import Ledger
from controlplane.client import Client
from controlplane.model.images import ROOT, Image
from controlplane.model.imaging import Trial, Verdict
from controlplane.model.machines import BOOT_PORT
from controlplane.model.nodes import Liveness
from controlplane.model.views import NodeView
from controlplane.rollout import gate, outcomes, runs, words
from controlplane.rollout.hardware import bars_the_suite, seen_of
from controlplane.rollout.node import Order, Report
from controlplane.rollout.phases import reboot_due
from controlplane.rollout.proposal import Proposal, Proposed, Request
from controlplane.rollout.rollback import ROLLED_BACK, Spread
from controlplane.rollout.step import Step, stepping
from controlplane.rollout.waves import UNDER_WAY, Move, Orders, Stage, Waves, turn

POLL = 0.2
Views = Mapping[str, NodeView]


@dataclass
class Turn:
    fetch: dict[str, Order] = field(default_factory=dict)
    wave: dict[str, Order] = field(default_factory=dict)
    baselines: dict[str, str] = field(default_factory=dict)  # the canaries that are about to reboot
    over: bool = False
    waiting: bool = False  # there is nothing to do yet


@dataclass
class Director:
    ledger: Ledger
    client: Client
    manifests: Mapping[str, Image]
    run_id: str

    def plan(self, request: Request, reports: Mapping[str, Report]) -> Proposed:
        with self._step() as step:
            return Proposal(self.ledger, self.client, self.manifests, request, step.run).make(reports)

    def next(self, reports: Mapping[str, Report], smoke_failures: Mapping[str, str], seconds: float) -> Turn:
        """Records how the last turn ended. Then waits, so long at most, until there is something to do."""
        deadline = time.monotonic() + seconds
        with self._step() as step:
            _begin(step)
            outcomes.on_fetched(step, reports)
            outcomes.on_committed(step, reports, smoke_failures)
            outcomes.recall_canaries(step)
        while True:
            views = self._views()
            with self._step() as step:
                approved = {image for image, verdict in self.ledger.verdicts().items() if verdict.approved}
                _hold_off_nodes(step, approved)
                seen = {name: seen_of(views.get(name)) for name in step.run.waves.moves}
                orders = turn(step.run.waves, seen, approved, time.time())
                result = _carry_out(step, orders, views)
            has_news = any(not seen[name].idle for name in orders.drain)
            if not result.waiting or has_news or time.monotonic() >= deadline:
                return result
            time.sleep(0 if orders.drain else POLL)

    def depart(self) -> None:
        """For a wave with baselines, once those are taken."""
        with self._step() as step:
            _depart(step, self._views())

    def booted(self, reports: Mapping[str, Report]) -> dict[str, Move]:
        """The nodes that are ready for their smoke jobs."""
        with self._step() as step:
            outcomes.on_booted(step, reports)
            return step.run.waves.at(Stage.GOING)

    def finish(self) -> tuple[str, bool]:
        """Gives up the lock. Returns the report, and whether all went well."""
        run = runs.resume(self.ledger, self.run_id)
        self.ledger.remove(runs.Run, run.id)
        well = not (run.waves.failures or run.waves.halted or run.refusals)
        return words.report(run, self.manifests, self.ledger.verdicts()), well

    def _step(self) -> AbstractContextManager[Step]:
        return stepping(self.ledger, self.client, self.manifests, self.run_id)

    def _views(self) -> Views:
        return {view.name: view for view in self.client.nodes()}


def _begin(step: Step) -> None:
    """What the plan has left until it is confirmed."""
    run = step.run
    for image in run.pardons:
        gate.pardon(step.ledger, image)
    for image in run.rejects:
        step.reject(image, f"{ROLLED_BACK} by {run.by}.")
    for name in run.releases:
        step.ledger.remove(runs.Behind, name)
        step.resume(name, "an earlier run had left it drained")
    run.tried |= set(run.rejects)
    run.pardons = run.rejects = run.releases = ()


def _hold_off_nodes(step: Step, approved: Set[str]) -> None:
    """Not before the canaries have passed, so that a bad image leaves them as they were."""
    run, waves = step.run, step.run.waves
    if waves.halted or any(move.canary and not move.overruns for move in waves.at(*UNDER_WAY).values()):
        return
    for name, move in waves.at(Stage.OFF).items():
        if not move.behind and (move.free or move.image in approved):
            move.behind, verdict = True, step.ledger.get(Verdict, move.image)
            if not (move.free or (verdict and move.kind in verdict.kinds)):
                run.needs_playbook |= {name}  # it is the canary of its kind
            step.drains[name] = f"must catch up with {step.title(move.image)}"
            step.ledger.put(runs.Behind(move.image, name not in run.needs_playbook), name)
            state = "out of reach" if name in run.obstacles else "off"
            step.ledger.note(name, "behind", f"it is {state}, and takes no work until it has caught up")


def _carry_out(step: Step, orders: Orders, views: Views) -> Turn:
    waves, result = step.run.waves, Turn()
    for name in orders.release:
        step.resume(name, "as it was" if waves.halted else "its turn comes later")
    for name in orders.drain:
        step.drains[name] = f"getting {step.title(waves.moves[name].image)}"
        if not waves.moves[name].stays_drained:
            step.ledger.note(name, "draining", "" if seen_of(views.get(name)).idle else "tasks are running")
    for name in orders.fetch:
        result.fetch[name] = order = _order(step, name, views)
        node = step.ledger.node(name)
        if not order.diskless and order.image not in (node.current, node.previous):
            step.ledger.note(name, "fetching", step.title(order.image))
    for name in orders.go:
        _let_go(step, name, views, result)
    _limit_boots(waves, result.wave)
    if not result.baselines:
        _depart(step, views)
    result.over = not waves.at(*UNDER_WAY)
    result.waiting = not (result.fetch or result.wave or result.over)
    return result


def _let_go(step: Step, name: str, views: Views, result: Turn) -> None:
    run, node = step.run, step.ledger.node(name)
    move = run.waves.moves[name]
    if node.current != move.image:
        if refused := gate.admit(step.ledger, {name: move.image}):
            run.waves.halt("the gate refused the image")
            outcomes.fail(step, name, refused[name])
            return
        retreats = move.back or (move.free and not move.canary and step.is_rejected(node.current))
        if not retreats and run.command not in ("rollback", runs.CATCH_UP):
            step.ledger.put(Spread(run.began), move.image)
    result.wave[name] = _order(step, name, views)
    if move.canary:
        run.tried |= {move.image}
        if _running(views, name) not in (None, move.image) and not bars_the_suite(views[name]):
            result.baselines[name] = move.image


def _limit_boots(waves: Waves, wave: dict[str, Order]) -> None:
    """The trials of a wave run out while it waits for a node that hangs. Canaries fail together anyway."""
    if len(wave) > 1 and not any(waves.moves[name].canary or waves.moves[name].back for name in wave):
        within = min(order.trial_time for order in wave.values()) / 2
        wave.update({name: replace(order, boot_within=within) for name, order in wave.items()})


def _depart(step: Step, views: Views) -> None:
    for name, move in step.run.waves.at(Stage.GOING).items():
        runs_it = _running(views, name) == move.image
        with step.ledger.changing(name) as node:
            if node.machine.boot == "diskless" and node.current != move.image:
                deadline = time.time() + node.machine.trial_time
                node.trial = Trial(image=move.image, deadline=deadline, booted=runs_it)
            elif node.trial:
                node.trial.booted = True  # so its next boot is of the current image
        if not runs_it:
            step.ledger.note(name, "rebooting", step.title(move.image))


def _order(step: Step, name: str, views: Views) -> Order:
    node, image = step.ledger.node(name), step.run.waves.moves[name].image
    return Order(
        image=image,
        size=step.manifests[image].size if image in step.manifests else 1,
        url=f"http://{step.ledger.description(name).head_address}:{BOOT_PORT}/images/{image}/{ROOT}",
        diskless=node.machine.boot == "diskless",
        trial_time=node.machine.trial_time,
        silent=not _running(views, name),
        due_within=reboot_due(node),
    )


def _running(views: Views, name: str) -> str | None:
    """The node's image, if its nanny is connected."""
    return views[name].image if name in views and views[name].state is Liveness.UP else None
