"""Tries nodes that have booted an image, while they are still drained."""

import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from controlplane.boot.ledger import Ledger
from controlplane.model.images import Image
from controlplane.model.imaging import Phase, Verdict
from controlplane.model.jobs import Job
from controlplane.model.nodes import MANUAL, REIMAGE, Liveness
from controlplane.model.units import format_duration
from controlplane.model.views import NodeView
from controlplane.provision.smoke import SmokeJobs
from controlplane.provision.smoke_files import Packed
from controlplane.rollout import gate
from controlplane.rollout.hardware import bars_the_suite, holds, kind_of
from controlplane.rollout.suite import NEEDS, SPEED, declared, is_meant_for

Files = Mapping[str, Packed]
SPEED_TRIES = 3  # noise only ever slows a job, so the best counts


class Baseline(Struct, frozen=True):
    """A node's speed in each job, on the image that it was about to leave."""

    image: str
    speeds: dict[str, float]


class QuickJobs(Struct, frozen=True):
    """The site's, as they were last run. They are kept for nodes that catch up."""

    files: dict[str, Packed]
    timeout: float


@dataclass
class Proof:
    smoke: SmokeJobs
    ledger: Ledger
    manifests: Mapping[str, Image]
    slowdown: float = 2.0  # how many times slower than the previous image a new one may be
    failures: dict[str, str] = field(default_factory=dict)
    _phases: dict[str, list[Phase]] = field(default_factory=dict)  # each node's last, as this left it
    _views: dict[str, NodeView] = field(default_factory=dict)

    def take_baselines(self, nodes: Sequence[str], suite: Files) -> None:
        """Minutes apart on one machine, two speeds compare better than any on record."""
        self._look()
        baselines = {name: Baseline(self._views[name].image or "", {}) for name in nodes}
        with self.smoke.unpacked(suite) as jobs:
            for file, job in jobs.items():
                started, submitted = time.monotonic(), {}
                for name, old in baselines.items():
                    if declared(job, SPEED) and _width(job) == 1 and self._applies(job, old.image, [name]):
                        self._note(name, "smoke", f"measuring {file} on the old image")
                        submitted[name] = self._submit(job, old.image, [name])
                for name, number in submitted.items():
                    if not self.smoke.trouble(number, started):
                        baselines[name].speeds[file] = self._speed(number)
        for name, baseline in baselines.items():
            self.ledger.put(baseline, name)

    def try_nodes(
        self,
        images: Mapping[str, str],
        canaries: Collection[str] | None,
        excused: Collection[str],
        quick: Files,
        suite: Files,
    ) -> None:
        if canaries is None:
            canaries = [name for name, image in images.items() if not self.ledger.get(Verdict, image)]
        self._phases = {name: self.ledger.node(name).phases[-1:] for name in images}
        self._await_nannies(images, self.smoke.timeout)
        for image in sorted({images[name] for name in canaries if name in images}):
            self.try_suite(image, [name for name in canaries if images.get(name) == image], suite)
        tried = self._try_quickly(
            {name: images[name] for name in images if name not in canaries}, quick, excused
        )
        for name in images:
            if name in self.failures:
                self._note(name, "failed", self.failures[name])
            elif name in canaries or name in tried:
                self._note(name, "passed")

    def _await_nannies(self, images: Mapping[str, str], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            self._look()
            absent = [name for name, image in images.items() if not _runs(self._views.get(name), image)]
            if not absent or time.monotonic() > deadline:
                break
            time.sleep(0.1)
        for name in absent:
            self.failures[name] = (
                f"Its nanny did not register from the image {images[name][:12]} within "
                f"{format_duration(seconds)} (muster_smoke_timeout)."
            )

    def _try_quickly(self, images: Mapping[str, str], quick: Files, excused: Collection[str]) -> set[str]:
        """A drain by a health check is waited out, unless the node is `excused` as having had it before."""
        due = {}
        for name in images.keys() - self.failures.keys():
            found = holds(self._views[name])
            if found and (name in excused or not all("health:" in hold for hold in found)):
                self._note(name, "smoke", f"left out, since it is {' and '.join(found)}")
            else:
                self._note(name, "smoke", "the quick job")
                due[name] = images[name]
        with self.smoke.unpacked(quick) as jobs:
            started = time.monotonic()
            submitted = [
                (file, name, self._submit(job, image, [name]))
                for name, image in due.items()
                for file, job in jobs.items()
                if self._applies(job, image, [name])
            ]
            for file, name, number in submitted:
                self._await(file, [name], number, started)
        return set(due)

    def try_suite(self, image: str, nodes: Sequence[str], suite: Files) -> None:
        """Gives the image its verdict. The canaries pass or fail together."""
        self._look()
        present = [self._views[name] for name in nodes if name not in self.failures]
        if bars := [hold for view in present for hold in bars_the_suite(view) if "health:" not in hold]:
            self.failures = (
                dict.fromkeys(nodes, f"The suite cannot run on a node that is {bars[0]}.") | self.failures
            )
            return
        report: list[str] = []
        speeds: dict[str, float] = {}
        with self.smoke.unpacked(suite) as jobs:
            for name in set(nodes) - self.failures.keys():
                drained = any(drain.owner == MANUAL for drain in self._views[name].drains)
                self._note(name, "smoke", "the suite" + ", in spite of the admins' drain" * drained)
            # One job at a time, so that none slows another.
            for file, job in sorted(jobs.items(), key=lambda item: _width(item[1])):
                if not (self.failures.keys() & nodes or self._overtaken(nodes)):
                    report += self._run(file, job, image, nodes, speeds)
        name = self.manifests[image].name if image in self.manifests else ""
        if self._overtaken(nodes):
            self.failures |= dict.fromkeys(nodes, "Its trial ended before the suite did.")
        elif failed := list(dict.fromkeys(self.failures[node] for node in nodes if node in self.failures)):
            gate.reject(self.ledger, image, name, "\n".join(failed))
            self.failures = dict.fromkeys(nodes, "The image failed on the other canary.") | self.failures
        else:
            passed = Verdict(
                image=image,
                name=name,
                approved=True,
                at=time.time(),
                report="\n".join(report),
                speeds=speeds,
                kinds=tuple(map(self._kind, nodes)),
                paired=len(nodes) > 1,
            )
            gate.approve(self.ledger, passed)

    def _run(
        self, file: str, job: Job, image: str, nodes: Sequence[str], speeds: dict[str, float]
    ) -> list[str]:
        groups = [list(nodes)] if _width(job) > 1 else [[name] for name in nodes]
        if not (groups := [group for group in groups if self._applies(job, image, group)]):
            return [f"{file} was left out: it is not meant for this image or these nodes."]
        started, report = time.monotonic(), []
        for group, number in [(group, self._submit(job, image, group)) for group in groups]:
            if self._await(file, group, number, started):
                measured = ""
                if unit := declared(job, SPEED):
                    key = f"{file} on {self._kind(group[0])}" + f", {len(group)} nodes" * (len(group) > 1)
                    speeds[key], measured = self._compare(file, key, job, image, group, number, unit)
                report.append(f"{file} passed on {' and '.join(group)}{measured}.")
        return report

    def _compare(
        self, file: str, key: str, job: Job, image: str, group: list[str], number: int, unit: str
    ) -> tuple[float, str]:
        speed, before = self._speed(number), self._earlier_speed(group[0], image, file, key)
        for _ in range(SPEED_TRIES - 1):
            if speed * self.slowdown < before:
                started, number = time.monotonic(), self._submit(job, image, group)
                if not self._await(file, group, number, started):
                    return speed, ""
                speed = max(speed, self._speed(number))
        words = f" at {speed:g} {unit}" + f", against {before:g} on the previous image" * bool(before)
        if not speed:
            self.failures[group[0]] = (
                f"The smoke job {file} sets {SPEED}, but printed no line `speed NUMBER`."
            )
        elif speed * self.slowdown < before:
            self.failures[group[0]] = (
                f"The smoke job {file} ran on {' and '.join(group)}{words}, "
                f"which is over {self.slowdown:g} times slower (muster_smoke_slowdown)."
            )
        return speed, words

    def _earlier_speed(self, name: str, image: str, file: str, key: str) -> float:
        node, baseline = self.ledger.node(name), self.ledger.get(Baseline, name)
        earlier = node.previous if node.current == image else node.current
        if baseline and baseline.image == earlier and file in baseline.speeds:
            return baseline.speeds[file]
        verdict = self.ledger.get(Verdict, earlier or "")
        return verdict.speeds.get(key, 0.0) if verdict else 0.0

    def _speed(self, number: int) -> float:
        printed = re.findall(r"(?m)^speed +([0-9]+(?:\.[0-9]+)?)\s*$", self.smoke.client.log(number))
        return float(printed[-1]) if printed else 0.0

    def _submit(self, job: Job, image: str, nodes: Sequence[str]) -> int:
        description = self.ledger.description(nodes[0])
        users = description.cluster.users if description.machine.users is None else description.machine.users
        env = {"SMOKE_IMAGE": image, "SMOKE_USERS": " ".join(f"{user.name}:{user.uid}" for user in users)}
        # Only a canary that the admin has named can have the admins' drain here.
        return self.smoke.submit(job, nodes, env=env, passes=(REIMAGE, MANUAL))

    def _await(self, file: str, nodes: Sequence[str], number: int, started: float) -> bool:
        if trouble := self.smoke.trouble(number, started):
            self._look()
            drains = [drain for name in nodes for drain in self._views[name].drains if drain.owner != REIMAGE]
            lines = [f"The smoke job {file} on {' and '.join(nodes)} {trouble}"]
            lines += [f"  It is drained by {drain.owner}: {drain.reason}" for drain in drains]
            self.failures = dict.fromkeys(nodes, "\n".join(lines)) | self.failures
        return not trouble

    def _applies(self, job: Job, image: str, nodes: Sequence[str]) -> bool:
        manifest = self.manifests.get(image)
        lacks = manifest and not set(declared(job, NEEDS).split()) <= manifest.packages.keys()
        return not lacks and all(is_meant_for(job, self._views[name]) for name in nodes)

    def _kind(self, name: str) -> str:
        return kind_of(self._views[name], self.ledger.node(name).machine.boot)

    def _note(self, name: str, phase: str, detail: str = "") -> None:
        if not self._overtaken([name]):
            self.ledger.note(name, phase, detail)
            self._phases[name] = self.ledger.node(name).phases[-1:]

    def _overtaken(self, nodes: Sequence[str]) -> bool:
        """This may outlive a playbook that was killed, and must not judge what the next one is doing."""
        return any(
            self._phases[name] != self.ledger.node(name).phases[-1:] for name in self._phases.keys() & nodes
        )

    def _look(self) -> None:
        self._views = {view.name: view for view in self.smoke.client.nodes(info=True)}


def _width(job: Job) -> int:
    return max(step.nodes for step in job.steps)


def _runs(view: NodeView | None, image: str) -> bool:
    return bool(view and view.state is Liveness.UP and view.image == image)
