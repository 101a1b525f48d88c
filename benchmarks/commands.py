"""How long a person waits for a command."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import peers
from benchmarks.figures import Figure, at_most
from benchmarks.rig import MIB, MUSTER, Cluster, Marks, Rig, insist, until


def run(rig: Rig) -> Iterator[Figure]:
    measure, ours = "`muster run -- true`", [MUSTER, "run", "--", "true"]
    with rig.cluster(rig.size(8, 2)) as cluster:
        if "slurm" not in rig.peers:
            (seconds,) = _side_by_side(rig, cluster, ours)
            yield Figure(measure, seconds, f"{seconds * 1e3:.0f} ms")
            return
        with peers.slurm(rig.subfolder(), 8):
            seconds, srun = _side_by_side(rig, cluster, ours, ["srun", "true"])
    text = f"{seconds * 1e3:.0f} ms, {seconds / srun:.1f} times the {srun * 1e3:.0f} ms of `srun true`"
    yield at_most(3, measure, seconds / srun, text)


def listings(rig: Rig) -> Iterator[Figure]:
    names, arrays, size = ("queue", "nodes"), rig.size(100, 2), 1000
    commands = [[sys.executable, "-c", "pass"], *([MUSTER, name] for name in names)]
    with rig.cluster(rig.size(8, 2)) as cluster:
        python, *idle = _side_by_side(rig, cluster, *commands)
        cluster.client.drain(["n1"], "to fill the queue")
        for _ in range(arrays):
            cluster.client.submit(["true"], array=f"1-{size}")
        later_python, *full = _side_by_side(rig, cluster, *commands)
        insist(cluster.muster("queue").count(f"{size} waiting") == arrays, "the queue lacks some jobs")
    for name, seconds in zip(names, idle, strict=True):
        text = f"{seconds * 1e3:.0f} ms, {seconds / python:.1f} times bare Python's {python * 1e3:.0f} ms"
        yield at_most(6, f"`muster {name}`", seconds / python, text)
    for name, seconds, before in zip(names, full, idle, strict=True):
        # Each as a multiple of Python's start at the time, in case the machine has become busier.
        ratio = (seconds / later_python) / (before / python)
        measure = f"`muster {name}`, with {arrays * size:,} tasks waiting in {arrays} arrays"
        yield at_most(2, measure, ratio, f"{ratio:.2f} times as long")


def million(rig: Rig) -> Iterator[Figure]:
    with rig.cluster(rig.size(8, 2)) as cluster:
        marks, began = Marks(rig.folder), time.monotonic()
        job = int(cluster.muster("submit", "--array", "1-1000000", "--", *marks.command("$MUSTER_INDEX")))
        seconds = time.monotonic() - began
        until(lambda: len(marks.numbers()) >= rig.size(3000, 10), "the first tasks", every=0.2)
        cluster.client.show(job, tasks=20)
        cluster.muster("cancel", job)
        counts, ran = cluster.client.show(job, tasks=0).counts, marks.numbers()
        insist(sum(counts.values()) == 10**6 and len(set(ran)) == len(ran), "tasks were lost, or ran twice")
        peak = int(Path(f"/proc/{cluster.head.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    yield at_most(1, "`muster submit` of an array of 1,000,000", seconds, f"{seconds:.2f} s", " s")
    yield at_most(300, "The head's peak while that array runs", peak / MIB, f"{peak / MIB:.0f} MiB", " MiB")


def _side_by_side(rig: Rig, cluster: Cluster, *commands: list[str]) -> list[float]:
    """The median seconds of each. They take turns, and the first turn is not counted."""

    def timed(command: list[str]) -> float:
        env, began = os.environ | cluster.env, time.perf_counter()
        subprocess.run(command, env=env, cwd=cluster.folder, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    turns = [[timed(command) for command in commands] for _ in range(rig.size(22, 2))]
    return [median(times) for times in zip(*turns[1:], strict=True)]
