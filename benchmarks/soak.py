"""The daemons over time: with nothing to do, and with all that they can."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

from benchmarks.figures import Figure, at_most
from benchmarks.rig import MIB, Cluster, Marks, Rig, insist
from controlplane.model.settings import NannySettings

RETENTION = 30
AHEAD = 3  # rounds that are submitted and not over, so that the slots never run dry


def idle(rig: Rig) -> Iterator[Figure]:
    """For one period of the health checks, after a few tasks and a scrape."""
    seconds = 0.2 if rig.tiny else NannySettings(head_host="").health_every
    with rig.cluster(rig.size(8, 2)) as cluster:
        (node,) = cluster.client.nodes()
        # Being scraped costs it a library.
        with closing(HTTPConnection(node.host, node.port)) as connection:
            connection.request("GET", "/metrics")
            insist(connection.getresponse().status == 200, "the nanny gives no metrics")
        before = sum(cluster.nanny.cpu_times()[:4])
        time.sleep(seconds)
        share = (sum(cluster.nanny.cpu_times()[:4]) - before) / seconds
        memory = cluster.nanny.memory_info().rss / MIB
    yield at_most(60, "An idle nanny's memory", memory, f"{memory:.0f} MiB", " MiB")
    yield at_most(0.5, "An idle nanny's CPU", 100 * share, f"{share:.2%} of a core", "%")


def soak(rig: Rig) -> Iterator[Figure]:
    """Each round has an array, some jobs of one task, and a job with an input, a log and a result."""
    seconds, size, singles = rig.size(600, 1), rig.size(500, 4), rig.size(10, 1)
    samples: list[tuple[float, dict[str, int]]] = []
    rounds: deque[tuple[list[int], Marks]] = deque()
    with rig.cluster(rig.size(8, 2), retention=f"{RETENTION}s") as cluster:
        client, began, done = cluster.client, time.monotonic(), 0
        while (age := time.monotonic() - began) < seconds or rounds:
            while age < seconds and len(rounds) < AHEAD:
                marks = Marks(rig.folder)
                (cluster.folder / "input").write_bytes(os.urandom(2**14))
                accepted = [
                    client.submit(marks.command("$MUSTER_INDEX"), array=f"1-{size}"),
                    *(client.submit(marks.command(size + 1 + extra)) for extra in range(singles)),
                    client.submit(["sh", "-c", "od input; cp input copy"], inputs=["input"]),
                ]
                rounds.append(([job.id for job in accepted], marks))
            jobs, marks = rounds.popleft()
            cluster.succeed(jobs)
            marks.check(size + singles)
            done += size + singles + 1
            samples.append((age, _sizes(cluster)))

    measure = f"A soak of {seconds} s, with `retention` at {RETENTION}s"
    yield Figure(measure, done, f"{done:,} tasks")
    for name in samples[0][1]:
        # Stores grow and shrink as jobs expire, so it is peaks that are compared.
        earlier = max(sizes[name] for age, sizes in samples if age <= seconds / 2)
        later = max((sizes[name] for age, sizes in samples if age > seconds / 2), default=earlier)
        text = f"{later / MIB:.1f} MiB, {later / earlier:.2f} times the first half's"
        limit = 1.05 if name.endswith("memory") else 1.5
        yield at_most(limit, f"Its second half's peak of {name}", later / earlier, text)


def _sizes(cluster: Cluster) -> dict[str, int]:
    state, keepers = cluster.state, [0]
    for keeper in cluster.nanny.children():
        with suppress(psutil.NoSuchProcess):
            keepers.append(keeper.memory_info().rss * (keeper.name() == "muster-keeper"))
    return {
        "the head's memory": cluster.head.memory_info().rss,
        "the nanny's memory": cluster.nanny.memory_info().rss,
        "a keeper's memory": max(keepers),
        "the database and its log": sum(file.stat().st_size for file in state.glob("head/muster.db*")),
        "the spool": _on_disk(state / "head/spool"),
        # Less the cache of inputs, which has a setting of its own.
        "the node's files and the daemons' logs": _on_disk(state / "nodes")
        - _on_disk(state / "nodes/n1/cache")
        + _on_disk(state / "logs"),
    }


def _on_disk(folder: Path) -> int:
    total = 0
    for parent, _, files in os.walk(folder):
        for name in (".", *files):
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_blocks * 512
    return total
