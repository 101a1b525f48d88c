"""A cluster in memory, under the real ledger, director and node steps. Time passes a turn at a time."""

import itertools
import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from controlplane.boot.ledger import Ledger
from controlplane.model.errors import MusterError, Unreachable
from controlplane.model.imaging import Verdict
from controlplane.model.machines import Cluster, Machine
from controlplane.model.nodes import REIMAGE, Drain, Facts, Liveness
from controlplane.model.views import NodeView
from controlplane.rollout import gate, runs
from controlplane.rollout.director import Director
from controlplane.rollout.hardware import kind_of
from controlplane.rollout.node import REBOOT, TASKS, Node, Report, take_step
from controlplane.rollout.proposal import Request

OLD, NEW, NEWER = "a" * 64, "b" * 64, "c" * 64


class Killed(Exception):
    pass


@dataclass
class Box:
    """A machine, with what muster-disk and its boot loader do."""

    world: "World"
    name: str
    diskless: bool = False
    cpus: int = 4
    on: bool = True
    ssh_error: str = ""
    busy: int = 0  # for how many more looks at it, once it is drained
    panics_on: set = field(default_factory=set)
    fails_on: set = field(default_factory=set)
    disk_is_full: bool = False
    drains: dict = field(default_factory=dict)
    blacklisted: bool = False
    booted: str = OLD
    current: str = OLD
    previous: str | None = None
    trial: str | None = None
    stored: set = field(default_factory=lambda: {OLD})
    boots: list = field(default_factory=list)
    downloads: int = 0

    def reboot(self, once=None):
        assert REIMAGE in self.drains, f"{self.name} was rebooted in service"
        assert not self.busy, f"{self.name} was rebooted under a task"
        if self.diskless:
            with self.world.ledger.changing(self.name) as node:
                self.current = node.current
                if node.trial and not node.trial.booted:
                    once, node.trial.booted = node.trial.image, True
        self.booted = once or self.current
        self.boots.append(self.booted)
        if self.booted in self.panics_on:
            self.booted = self.current
            self.boots.append(self.booted)

    def shell(self, command):
        if self.ssh_error or not self.on:
            raise Unreachable(self.ssh_error or "no route to host")
        if command == TASKS:
            return ""
        if "MemTotal" in command:
            return "MemTotal: 16000000 kB"
        verb, *given = ["reboot"] if command == REBOOT else shlex.split(command)[1:]
        if verb == "fetch":
            if self.disk_is_full:
                raise MusterError("the image needs 900 MiB and the disk has 1 MiB free")
            self.stored.add(given[0])
            self.downloads += 1
        elif verb == "try":
            assert given[0] in self.stored
            assert self.booted == self.current != given[0]
            self.trial = given[0]
            self.reboot(once=given[0])
        elif verb == "commit":
            assert self.trial == self.booted
            self.previous, self.current, self.trial = self.current, self.trial, None
        elif verb == "abandon":
            self.trial = None
        if verb == "reboot" or (verb == "abandon" and self.booted != self.current):
            self.reboot()
        on_trial = self.trial == self.booted
        status = {"booted": self.booted, "current": None if self.diskless else self.current}
        status |= {"previous": self.previous, "trial": self.trial if on_trial else None, "on_trial": on_trial}
        return json.dumps(status | {"stored": sorted(self.stored), "boot": str(len(self.boots))})

    def view(self):
        return NodeView(
            name=self.name, host="", port=0, state=Liveness.UP if self.on else Liveness.LOST, slots=4,
            busy=int(self.busy > 0), idle=not self.busy, image=self.booted, available=not self.drains,
            obstacle=None, trouble="", engine=None, drains=list(self.drains.values()),
            blacklisted=self.blacklisted, labels={}, comment="", hours="", seen_at=0,
            facts=Facts("Linux", "", "", "x86_64", self.cpus, 0, 2**34, 0, self.booted),
        )  # fmt: skip


class World:
    """It also stands in for the client of the head."""

    def __init__(self, count, **features):
        self.ledger = Ledger(Path(":memory:"))
        self.boxes = {f"n{n}": Box(self, f"n{n}", **features.get(f"n{n}", {})) for n in range(1, count + 1)}
        machines = [Machine(name="n0")] + [
            Machine(name=name, boot="diskless" if box.diskless else "disk", image="compute")
            for name, box in self.boxes.items()
        ]
        self.ledger.describe(Cluster(name="test", head="n0", addresses={"n0": "192.0.2.1"}), machines)
        for name in self.boxes:
            with self.ledger.changing(name) as node:
                node.current = OLD
        gate.approve_inherited(self.ledger, OLD, "compute", "")
        self.waves, self.most_out, self.plan = [], 0, ""
        self._runs = itertools.count()

    def __getitem__(self, name):
        return self.boxes[name]

    def on(self, image):
        return [name for name, box in self.boxes.items() if box.booted == image]

    def ever_on(self, image):
        return [name for name, box in self.boxes.items() if image in box.boots]

    def drained(self):
        return [name for name, box in self.boxes.items() if REIMAGE in box.drains]

    # The client

    def nodes(self, info=False):
        for box in self.boxes.values():
            box.busy -= bool(box.busy and box.drains)
        return [box.view() for box in self.boxes.values()]

    def queue(self):
        return []

    def expect(self, names):
        pass

    def drain(self, names, reason, owner, move=False):
        for name in names:
            self[name].drains[owner] = Drain(owner, reason, 0)
        self.most_out = max(self.most_out, sum(self[name].on for name in self.drained()))

    def resume(self, names, owner):
        for name in names:
            assert self[name].booted == self.ledger.node(name).current, f"{name} takes work on trial"
            self[name].drains.pop(owner, None)

    # The role muster_reimage

    def run(self, command="rollout", wanted=NEW, nodes=None, steps=10**9, **options):
        """Returns the report, and whether all went well. After so many `steps` it is killed."""
        names, left = nodes or list(self.boxes), iter(range(steps))
        director = Director(self.ledger, self, {}, f"run {next(self._runs)}")
        reports = {name: Report(node=name, step="") for name in names}

        def step():
            if next(left, None) is None:
                raise Killed

        def on_nodes(verb, orders):
            for name, order in orders.items():
                step()
                reports[name] = take_step(Node(self[name].shell, lambda: None), reports[name], verb, order)

        runs.start(self.ledger, director.run_id, command, "ada", names, dead=self.ledger.every(runs.Run))
        on_nodes("status", dict.fromkeys(names))
        request = Request(
            named=dict.fromkeys(names, "compute"),
            ids={"compute": wanted, wanted: wanted},
            **{"patience": 0} | options,
        )
        self.plan, failures = director.plan(request, reports).text, {}
        for _ in range(5000):
            if (turn := director.next(reports, failures, 0)).over:
                return director.finish()
            on_nodes("fetch", turn.fetch)
            if turn.wave:
                self.waves.append(list(turn.wave))
                if turn.baselines:
                    step()
                    director.depart()
                on_nodes("reboot", turn.wave)
                on_nodes("confirm", turn.wave)
                step()
                booted = director.booted(reports)
                step()
                failures = self._smoke(booted)
                on_nodes("commit", {name: turn.wave[name] for name in booted if name not in failures})
                step()
        raise AssertionError("the run does not end")

    def _smoke(self, booted):
        failures = {
            name: "gmx: not found" for name, move in booted.items() if move.image in self[name].fails_on
        }
        if canaries := [name for name, move in booted.items() if move.canary]:
            image = booted[canaries[0]].image
            if failures.keys() & canaries:
                gate.reject(self.ledger, image, "compute", "gmx: not found")
                return dict.fromkeys(canaries, "gmx: not found")
            kinds = tuple(
                kind_of(self[name].view(), self.ledger.node(name).machine.boot) for name in canaries
            )
            passed = Verdict(
                image=image,
                name="compute",
                approved=True,
                at=1e10,
                report="",
                kinds=kinds,
                paired=bool(kinds[1:]),
            )
            gate.approve(self.ledger, passed)
        return failures
