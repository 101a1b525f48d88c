"""A run's plan and its report, as the admin reads them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from controlplane.client import Client
from controlplane.model.images import Image
from controlplane.model.imaging import Verdict
from controlplane.model.records import State
from controlplane.model.units import counted
from controlplane.provision.image_diff import package_changes
from controlplane.provision.progress import folded
from controlplane.rollout.planning import Standing
from controlplane.rollout.runs import Run
from controlplane.rollout.waves import Stage, Waves

MOST_CHANGES = 30
MOST_JOBS = 15
MOST_TASKS = 20_000  # of one job, among which its running ones are looked for


def title(image: str, manifests: Mapping[str, Image]) -> str:
    return f"{manifests[image].name} {image[:12]}" if image in manifests else image[:12]


def by_obstacle(names: Iterable[str], obstacles: Mapping[str, str]) -> dict[str | None, str]:
    """Folded. Those that are simply off are under None."""
    alike = defaultdict(list)
    for name in names:
        alike[obstacles.get(name)].append(name)
    return {why: folded(each) for why, each in alike.items()}


def _absence(obstacle: str | None) -> str:
    return f"Out of reach ({obstacle})" if obstacle else "Off"


@dataclass
class Plan:
    manifests: Mapping[str, Image]
    verdicts: Mapping[str, Verdict]
    nodes: Mapping[str, Standing]
    waves: Waves
    order: Sequence[Sequence[str]]
    obstacles: Mapping[str, str]

    def text(self, jobs: Sequence[str], notes: Sequence[str]) -> str:
        moves = self.waves.moves
        changes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for name, move in moves.items():
            changes[self.nodes[name].current, move.image].append(name)
        lines = [line for (old, new), names in changes.items() for line in self._change(old, new, names)]
        if settled := [name for name in self.nodes if name not in moves]:
            lines.append(f"Nothing to do on {folded(settled)}.")
        for wave in self.order:
            if moves[wave[0]].canary:
                kinds = "; ".join(dict.fromkeys(moves[name].kind for name in wave))
                lines.append(f"Canaries: {folded(list(wave))} ({kinds})")
        rest = [wave for wave in self.order if not moves[wave[0]].canary]
        lines += [f"Wave {number}: {folded(list(wave))}" for number, wave in enumerate(rest, 1)]
        if len(self.order) > 1:
            pace = self.waves.pace
            lines.append(
                f"Idle nodes go first, at most {pace.limit} at a time. "
                f"It halts at {counted(pace.failures, 'failure')}."
            )
        for why, names in by_obstacle(self.waves.at(Stage.OFF), self.obstacles).items():
            lines.append(f"{_absence(why)}, and drained until they have caught up: {names}")
        return "\n".join([*lines, *jobs, *notes] or ["There is no imaged node to change."])

    def _change(self, old: str, new: str, names: list[str]) -> list[str]:
        if old == new:
            return [f"{folded(names)}: to be tried on {title(new, self.manifests)} and put back in service"]
        verdict = "approved" if new in self.verdicts else "not yet approved"
        lines = [f"{folded(names)}: {title(old, self.manifests)} -> {title(new, self.manifests)} ({verdict})"]
        if not {old, new} <= self.manifests.keys():
            return lines
        changes = list(map(str, package_changes(self.manifests[old], self.manifests[new])))
        more = f"{len(changes) - MOST_CHANGES} more, and files" if changes[MOST_CHANGES:] else "Files"
        changes = [
            *(changes[:MOST_CHANGES] or ["No package changes."]),
            f"{more}: muster image diff {old[:12]} {new[:12]}",
        ]
        return lines + [f"  {change}" for change in changes]


def jobs_on(client: Client, nodes: Set[str]) -> list[str]:
    lines: list[str] = []
    running = [job for job in client.queue() if job.counts.get(State.RUNNING)] if nodes else []
    for number, job in enumerate(running):
        if len(lines) == MOST_JOBS:
            lines.append(f"  and perhaps {len(running) - number} more: muster queue")
            break
        tasks = client.show(job.id, tasks=MOST_TASKS).tasks or []
        attempts = [task.attempts[-1] for task in tasks if task.attempts and not task.attempts[-1].outcome]
        if here := [attempt for attempt in attempts if not nodes.isdisjoint(attempt.nodes)]:
            where = folded(list({name for attempt in here for name in attempt.nodes}))
            name = job.name if job.name.isprintable() else repr(job.name)
            lines.append(
                f"  job {job.id} ({name[:40]}) of {job.owner}: {counted(len(here), 'task')} on {where}"
            )
    return ["Jobs that run there, and will finish or move at a checkpoint:", *lines] if lines else []


def report(run: Run, manifests: Mapping[str, Image], verdicts: Mapping[str, Verdict]) -> str:
    waves, alike = run.waves, defaultdict(list)
    for name, why in waves.failures.items():
        alike[why].append(name)
    lines = [f"{folded(names)} failed. {why}" for why, names in alike.items()]
    if waves.halted:
        lines.append(f"The {run.command} has halted: {waves.halted}.")
    for image, verdict in verdicts.items():
        if verdict.at >= run.began and image in run.tried:
            lines.append(
                f"The image {title(image, manifests)} is {'approved' if verdict.approved else 'rejected'}."
            )
            lines += [f"  {line}" for line in verdict.report.splitlines()] * verdict.approved
    ends: defaultdict[str, list[str]] = defaultdict(list)
    for name, move in waves.moves.items():
        image = title(move.image, manifests)
        absence = _absence(obstacle := run.obstacles.get(name))
        unaided = "by themselves" if obstacle else "by themselves when they start"
        how = "by running this again" if name in run.needs_playbook else unaided
        end = {
            Stage.DONE: f"{'Back' if move.back else 'Now'} on {image}",
            Stage.STUCK: "Left drained; look there, then run this again or `muster reimage --fresh`",
            Stage.OFF: f"{absence}, and drained until they catch up {how}" if move.behind else absence,
        }
        ends[
            end.get(move.stage, "Still drained from an earlier run" if move.stays_drained else "Untouched")
        ].append(name)
    lines += [f"{end}: {folded(names)}" for end, names in ends.items()]
    return "\n".join([*lines, *run.refusals])
