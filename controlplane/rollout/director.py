"""The head's side of a run: it turns the waves' decisions into drains, records and orders for the nodes."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec

from controlplane.boot.ledger import Ledger
from controlplane.client import Client
from controlplane.model.images import ROOT, Image
from controlplane.model.imaging import Trial, Verdict
from controlplane.model.machines import BOOT_PORT
from controlplane.model.nodes import REIMAGE, Liveness
from controlplane.model.views import NodeView
from controlplane.rollout import gate, runs, words
from controlplane.rollout.hardware import bars_the_suite, seen_of
from controlplane.rollout.node import Order, Report
from controlplane.rollout.planning import way_back
from controlplane.rollout.proposal import ROLLED_BACK, Proposal, Proposed, Request, reboot_due
from controlplane.rollout.waves import UNDER_WAY, Move, Orders, Stage, turn

POLL = 0.2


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

    @contextmanager
    def _running(self) -> Iterator[runs.Run]:
        """One step, stored whole or not at all. Drains change once it is stored."""
        self._drains: dict[str, str] = {}  # with their reasons
        self._resumed: list[str] = []
        with self.ledger.transaction():
            self._run = run = runs.resume(self.ledger, self.run_id)
            self._waves, before = run.waves, msgspec.json.encode(run)
            yield run
            if msgspec.json.encode(run) != before or time.time() - run.heard > runs.LEASE / 10:
                run.heard = time.time()
                self.ledger.put(run, self.run_id)
        if self._resumed:
            self.client.resume(self._resumed, REIMAGE)
        for reason in set(self._drains.values()):
            self.client.expect(names := [name for name, each in self._drains.items() if each == reason])
            self.client.drain(names, reason, REIMAGE, move=True)

    def _resume(self, name: str, detail: str) -> None:
        self._resumed.append(name)
        held = name in self._waves.moves and self._waves.moves[name].excused
        self.ledger.note(name, "released" if held else "in service", detail)

    def plan(self, request: Request, reports: Mapping[str, Report]) -> Proposed:
        with self._running() as run:
            return Proposal(self.ledger, self.client, self.manifests, request, run).make(reports)

    def next(self, reports: Mapping[str, Report], smoke_failures: Mapping[str, str], seconds: float) -> Turn:
        """Records how the last turn ended. Then waits, so long at most, until there is something to do."""
        deadline = time.monotonic() + seconds
        with self._running() as run:
            self._begin(run)
            for name, move in self._waves.at(Stage.FETCHING).items():
                self._fetched(name, move, reports.get(name))
            for name, move in self._waves.at(Stage.GOING).items():
                self._settle(name, move, reports.get(name), smoke_failures.get(name))
        while True:
            views = {view.name: view for view in self.client.nodes()}
            with self._running():
                verdicts = self.ledger.verdicts()
                approved = {image for image, verdict in verdicts.items() if verdict.approved}
                self._heed_rejections()
                self._hold_off_nodes(approved)
                seen = {name: seen_of(views.get(name)) for name in self._waves.moves}
                orders = turn(self._waves, seen, approved, time.time())
                result = self._carry_out(orders, views)
            result.waiting = not (result.fetch or result.wave or result.over)
            has_news = any(not seen[name].idle for name in orders.drain)
            if not result.waiting or has_news or time.monotonic() >= deadline:
                return result
            time.sleep(0 if orders.drain else POLL)

    def depart(self) -> None:
        """For a wave with baselines, once those are taken."""
        with self._running():
            self._depart({view.name: view for view in self.client.nodes()})

    def booted(self, reports: Mapping[str, Report]) -> dict[str, Move]:
        """The nodes that are ready for their smoke jobs."""
        with self._running():
            for name, move in self._waves.at(Stage.GOING).items():
                report = reports.get(name) or Report(node=name, step="", trouble="it dropped out of the play")
                if not report.trouble:
                    self.ledger.note(name, "booted", words.title(move.image, self.manifests))
                    continue
                why = f"At the step {report.step}, {report.trouble}"
                if move.canary and report.step == "confirm" and report.left:
                    why = f"Its trial boot failed: {report.trouble}"
                    gate.reject(self.ledger, move.image, self._name(move.image), f"{name} failed. {why}")
                self.ledger.note(name, "failed", why)
                self._fail(name, move, why)
            verdicts = self.ledger.verdicts()
            for name, move in self._waves.at(Stage.GOING).items():
                if move.canary and gate.is_rejected(verdicts.get(move.image)):
                    self._fail(name, move, "The image failed on the other canary.")
            return self._waves.at(Stage.GOING)

    def finish(self) -> tuple[str, bool]:
        """Gives up the lock. Returns the report, and whether all went well."""
        run = runs.resume(self.ledger, self.run_id)
        self.ledger.remove(runs.Run, run.id)
        well = not (run.waves.failures or run.waves.halted or run.refusals)
        return words.report(run, self.manifests, self.ledger.verdicts()), well

    def _begin(self, run: runs.Run) -> None:
        for image in run.pardons:
            gate.pardon(self.ledger, image)
        for image in run.rejects:
            gate.reject(self.ledger, image, self._name(image), f"{ROLLED_BACK} by {run.by}.")
        for name in run.releases:
            self.ledger.remove(runs.Behind, name)
            self._resume(name, "an earlier run had left it drained")
        run.tried |= set(run.rejects)
        run.pardons = run.rejects = run.releases = ()

    # How the last turn ended

    def _fetched(self, name: str, move: Move, report: Report | None) -> None:
        if report and report.step == "fetch" and not report.trouble:
            move.stage = Stage.READY
        elif (not report or report.unreachable) and not move.canary and self._run.command != "reimage":
            move.stage = Stage.OFF
        else:
            why = f"It could not get the image: {report.trouble if report else 'it dropped out of the play'}"
            self.ledger.note(name, "failed", why)
            self._waves.fail(name, why)
            move.stage = Stage.DROPPED

    def _settle(self, name: str, move: Move, report: Report | None, smoke_failure: str | None) -> None:
        status = report.status if report and report.step == "commit" and not report.trouble else None
        trial = self.ledger.node(name).trial
        if smoke_failure:
            self._fail(name, move, smoke_failure)
        elif (
            not status
            or status.booted != move.image
            or (trial and trial.image == move.image and trial.abandoned)
        ):
            why = f"The image was not committed: {(report and report.trouble) or 'its trial had ended'}"
            self.ledger.note(name, "failed", why)
            self._fail(name, move, why)
        else:
            self._commit(name, move)

    def _commit(self, name: str, move: Move) -> None:
        with self.ledger.changing(name) as node:
            if node.current != move.image:
                retreats = (
                    gate.is_rejected(self.ledger.get(Verdict, node.current or ""))
                    and move.image == node.previous
                )
                if not (retreats or move.back or self._run.command in ("rollback", runs.CATCH_UP)):
                    self.ledger.put(runs.Spread(self._run.began), move.image)
                node.previous, node.current = node.current, move.image
            node.trial = None
        self.ledger.remove(runs.Behind, name)
        self._resume(name, words.title(move.image, self.manifests))
        move.stage = Stage.DONE

    def _fail(self, name: str, move: Move, why: str) -> None:
        """It goes back once. If that fails too, it stays as it is, and drained."""
        self._waves.fail(name, why)
        current = self.ledger.node(name).current
        assert current
        if move.image == current and not move.canary:
            move.stage = Stage.STUCK
            self.ledger.remove(runs.Behind, name)
            self._drains[name] = f"its re-image failed: {why.splitlines()[0][:500]}"
            self.ledger.note(name, "left drained")
        else:
            self.ledger.note(name, "going back", words.title(current, self.manifests))
            self._waves.moves[name] = Move(
                image=current,
                stage=Stage.DRAINING,
                free=True,
                back=True,
                excused=move.excused,
                stays_drained=True,
            )

    def _heed_rejections(self) -> None:
        """Canaries that had passed go back too, when the image fails on a later one."""
        verdicts = self.ledger.verdicts()
        for name, move in self._waves.at(Stage.DONE).items():
            rejected = move.canary and gate.is_rejected(verdicts.get(move.image))
            if rejected and (image := way_back(move.image, self.ledger.node(name).previous, verdicts)):
                self._waves.moves[name] = Move(image=image, free=True, back=True)

    def _hold_off_nodes(self, approved: set[str]) -> None:
        """Not before the canaries have passed, so that a bad image leaves them as they were."""
        waves = self._waves
        if waves.halted or any(move.canary and not move.overruns for move in waves.at(*UNDER_WAY).values()):
            return
        for name, move in waves.at(Stage.OFF).items():
            if not move.behind and (move.free or move.image in approved):
                move.behind, verdict = True, self.ledger.get(Verdict, move.image)
                if not (move.free or (verdict and move.kind in verdict.kinds)):
                    self._run.needs_playbook |= {name}  # it is the canary of its kind
                self._drains[name] = f"must catch up with {words.title(move.image, self.manifests)}"
                self.ledger.put(runs.Behind(move.image, name not in self._run.needs_playbook), name)
                self.ledger.note(name, "behind", "it is off, and takes no work until it has caught up")

    # The next turn

    def _carry_out(self, orders: Orders, views: Mapping[str, NodeView]) -> Turn:
        moves, result = self._waves.moves, Turn()
        for name in orders.release:
            self._resume(name, "as it was" if self._waves.halted else "its turn comes later")
        for name in orders.drain:
            self._drains[name] = f"getting {words.title(moves[name].image, self.manifests)}"
            if not moves[name].stays_drained:
                self.ledger.note(
                    name, "draining", "" if seen_of(views.get(name)).idle else "tasks are running"
                )
        for name in orders.fetch:
            result.fetch[name] = self._order(name, views.get(name))
            node = self.ledger.node(name)
            if node.machine.boot == "disk" and moves[name].image not in (node.current, node.previous):
                self.ledger.note(name, "fetching", words.title(moves[name].image, self.manifests))
        for name in orders.go:
            self._let_go(name, moves[name], views.get(name), result)
        if not result.baselines:
            self._depart(views)
        result.over = not self._waves.at(*UNDER_WAY)
        return result

    def _let_go(self, name: str, move: Move, view: NodeView | None, result: Turn) -> None:
        if self.ledger.node(name).current != move.image and (
            refused := gate.admit(self.ledger, {name: move.image})
        ):
            self._waves.halt("the gate refused the image")
            self._fail(name, move, refused[name])
            return
        result.wave[name] = self._order(name, view)
        if move.canary:
            self._run.tried |= {move.image}
            if (
                view
                and view.state is Liveness.UP
                and view.image not in (None, move.image)
                and not bars_the_suite(view)
            ):
                result.baselines[name] = move.image

    def _depart(self, views: Mapping[str, NodeView]) -> None:
        for name, move in self._waves.at(Stage.GOING).items():
            runs_it = name in views and views[name].state is Liveness.UP and views[name].image == move.image
            with self.ledger.changing(name) as node:
                if node.machine.boot == "diskless" and node.current != move.image:
                    node.trial = Trial(
                        image=move.image, deadline=time.time() + node.machine.trial_time, booted=runs_it
                    )
                elif node.trial:
                    node.trial.booted = True  # so its next boot is of the current image
            if not runs_it:
                self.ledger.note(name, "rebooting", words.title(move.image, self.manifests))

    def _order(self, name: str, view: NodeView | None) -> Order:
        node, image = self.ledger.node(name), self._waves.moves[name].image
        return Order(
            image=image,
            size=self.manifests[image].size if image in self.manifests else 1,
            url=f"http://{self.ledger.description(name).head_address}:{BOOT_PORT}/images/{image}/{ROOT}",
            diskless=node.machine.boot == "diskless",
            trial_time=node.machine.trial_time,
            silent=not view or view.state is not Liveness.UP,
            due_within=reboot_due(node),
        )

    def _name(self, image: str) -> str:
        return self.manifests[image].name if image in self.manifests else ""
