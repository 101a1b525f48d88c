"""Tasks and jobs a second, and whether each costs more when there are more."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from msgspec.structs import replace

from benchmarks import peers
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.rig import Cluster, Marks, Rig, insist

RIVALS = ("Dask", "HyperQueue", "Slurm")
# Slurm fills the slots about once a second, so 5,000 tasks would take it ten minutes.
SLURM_TURNS = 12


def tasks(rig: Rig) -> Iterator[Figure]:
    count = rig.size(5000, 20)
    for slots in (2,) if rig.tiny else (8, 64):
        with rig.cluster(slots) as cluster, peers.xargs(rig.folder, slots) as xargs:
            # In turns, so that a busy spell of the machine falls on both.
            rounds = [
                (count / cluster.array(count), peers.rate(xargs, rig.folder, count))
                for _ in range(rig.size(3, 1))
            ]
        ours, ceiling = map(median, zip(*rounds, strict=True))
        rivals = {}
        for name in RIVALS:
            if name.lower() in rig.peers:
                share = rig.size(SLURM_TURNS, 1) * slots if name == "Slurm" else count
                # In a small process of its own, where no other's libraries make its forks slower.
                command = ["-m", "benchmarks.peers", name.lower(), str(folder := rig.subfolder())]
                subprocess.run(
                    [sys.executable, *command, str(slots), str(share)], stdout=subprocess.DEVNULL, check=True
                )
                rivals[name] = round(float((folder / "rate").read_text()), 1)

        measure = f"{count:,} tasks on {slots} slots"
        text = f"{ours:,.0f} a second, {ours / ceiling:.2f} of xargs's {ceiling:,.0f}"
        bars = {"xargs": round(ceiling), "Muster": round(ours)} | rivals
        yield replace(at_least(0.6, measure, ours / ceiling, text), bars=bars)
        if rivals:
            lead = ours / max(rivals.values())
            text = ", ".join(f"{name} {rate:,.0f}" for name, rate in rivals.items())
            yield at_least(1, "The same, beside the peers", lead, f"{lead:.2f} times the best of {text}")


def output(rig: Rig) -> Iterator[Figure]:
    """What a task leaves is synced on the head, and again in its owner's folder."""
    count = rig.size(500, 4)
    with rig.cluster(rig.size(8, 2)) as cluster:
        began = time.monotonic()
        job = cluster.client.submit(
            ["/bin/sh", "-c", "echo done; echo $MUSTER_TASK >out"], array=f"1-{count}"
        )
        cluster.succeed([job.id])
        rate = count / (time.monotonic() - began)
        whole = [
            result.folder and (result.folder / "out").read_text() == f"{result.task}\n"
            for result in cluster.client.results(job.id)
        ]
        insist(whole == [True] * count, "some results are missing")
    yield Figure(
        f"{count:,} tasks that each print a line and return a file", round(rate), f"{rate:,.0f} a second"
    )


def jobs(rig: Rig) -> Iterator[Figure]:
    count = rig.size(1000, 10)
    with rig.cluster(rig.size(8, 2)) as cluster:
        marks, began = Marks(rig.folder), time.monotonic()
        submitted = _submit_each(cluster, marks, count)
        rate = count / (time.monotonic() - began)
        cluster.succeed(submitted)
        marks.check(count)
    measure = f"{count:,} separate jobs from one Python client, while they run"
    yield at_least(300, measure, rate, f"{rate:,.0f} accepted a second")


def tenfold(rig: Rig) -> Iterator[Figure]:
    """Cost is Muster's CPU time. The jobs all wait before the first runs, so their queue is long."""

    def array(cluster: Cluster, count: int) -> None:
        cluster.array(count)

    def queue(cluster: Cluster, count: int) -> None:
        cluster.client.drain(["n1"], "to fill the queue")
        submitted = _submit_each(cluster, marks := Marks(rig.folder), count)
        cluster.client.resume(["n1"])
        cluster.succeed(submitted[::-1])
        marks.check(count)

    for noun, work, few in (("tasks", array, rig.size(2000, 5)), ("jobs", queue, rig.size(500, 3))):
        costs = []
        with rig.cluster(rig.size(8, 2)) as cluster:
            for count in (few, 10 * few):
                before = cluster.cpu()
                work(cluster, count)
                costs.append((cluster.cpu() - before) / count)
        yield growth(noun, few, *costs)


def growth(noun: str, few: int, cost_of_few: float, cost_of_many: float) -> Figure:
    ratio = cost_of_many / max(cost_of_few, 1e-6)
    text = f"{ratio:.2f} times the CPU for each: {cost_of_many * 1e3:.2f} ms against {cost_of_few * 1e3:.2f}"
    return at_most(1.3, f"{10 * few:,} {noun} against {few:,}", ratio, text)


def _submit_each(cluster: Cluster, marks: Marks, count: int) -> list[int]:
    return [cluster.client.submit(marks.command(number)).id for number in range(1, count + 1)]
