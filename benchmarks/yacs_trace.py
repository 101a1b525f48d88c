"""Replays a YACS trace over TCP on 5 + 7 + 3 slots, and compares the mean job time with the ideal.

    python benchmarks/yacs_trace.py [POLICY...]

Each policy gets a local cluster of its own, and takes as long as the trace does.
"""

import heapq
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from controlplane.client import Client

SLOTS = (5, 7, 3)


class Arrival(NamedTuple):
    at: float
    maps: list[int]
    reduces: list[int]


def read_trace() -> list[Arrival]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    rows = [line.split("|") for line in lines if not line.startswith("#")]
    return [
        Arrival(float(at), *([int(word) for word in phase.split()] for phase in phases))
        for at, *phases in rows
    ]


def ideal(trace: list[Arrival]) -> float:
    """The mean job time if the oldest job goes first and nothing takes any time but the tasks."""
    phases = [[list(job.maps), list(job.reduces)] for job in trace]
    running: list[tuple[float, int]] = []  # a heap of each task's end and its job
    unfinished = [0] * len(trace)  # tasks of each job's current phase
    ready: list[tuple[int, int, int]] = []  # a heap of each task's job, place and duration
    ends = [job.at for job in trace]
    now, arrived = 0.0, 0

    def advance(job: int) -> None:
        ends[job] = now
        while not unfinished[job] and phases[job]:
            unfinished[job] = len(phase := phases[job].pop(0))
            for place, duration in enumerate(phase):
                heapq.heappush(ready, (job, place, duration))

    while running or arrived < len(trace):
        now = min([job.at for job in trace[arrived : arrived + 1]] + [end for end, _ in running[:1]])
        while running and running[0][0] <= now:
            _, job = heapq.heappop(running)
            unfinished[job] -= 1
            advance(job)
        while arrived < len(trace) and trace[arrived].at <= now:
            advance(arrived)
            arrived += 1
        while ready and len(running) < sum(SLOTS):
            job, _, duration = heapq.heappop(ready)
            heapq.heappush(running, (now + duration, job))
    return statistics.mean(end - job.at for end, job in zip(ends, trace, strict=True))


@contextmanager
def cluster(policy: str, port: int) -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="muster-yacs-") as folder:
        workers = Path(folder, "workers.json")
        listed = [{"worker_id": number, "slots": slots} for number, slots in enumerate(SLOTS)]
        workers.write_text(json.dumps({"workers": listed}))

        def local(*arguments: str) -> None:
            command = [sys.executable, "-m", "controlplane", "local", *arguments]
            subprocess.run(
                command, env=os.environ | {"MUSTER_DIR": folder}, stdout=subprocess.DEVNULL, check=True
            )

        try:
            local("start", f"--config={workers}", f"--set=policy={policy}", f"--set=yacs_port={port}")
            yield Client(Path(folder, "head.sock"))
        finally:
            local("stop")


def replay(trace: list[Arrival], policy: str) -> float:
    """The mean time from just before a client connects until the head has the job as finished."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    with cluster(policy, address[1]) as client:
        began, sent = time.monotonic(), {}
        for number, job in enumerate(trace):
            request: dict[str, object] = {"job_id": str(number)}
            for key, letter, durations in (("map_tasks", "M", job.maps), ("reduce_tasks", "R", job.reduces)):
                request[key] = [
                    {"task_id": f"{number}_{letter}{place}", "duration": duration}
                    for place, duration in enumerate(durations)
                ]
            time.sleep(max(0, began + job.at - time.monotonic()))
            sent[f"yacs-{number}"] = time.time()
            with socket.create_connection(address) as connection:
                connection.sendall(json.dumps(request).encode())
        time.sleep(1)  # the port gives no answer that could be waited for
        jobs = [client.wait(job.id, tasks=0) for job in client.queue(finished=True)]
    times = [job.finished_at - sent[job.name] for job in jobs if job.finished_at and job.state == "succeeded"]
    if len(times) != len(trace):
        sys.exit(f"under {policy}, only {len(times)} of {len(trace)} jobs succeeded")
    return statistics.mean(times)


def main() -> None:
    trace = read_trace()
    best = ideal(trace)
    print(f"{'policy':14}{'mean job time':>14}{'ideal':>9}{'ratio':>7}{'load average':>14}")
    for policy in sys.argv[1:] or sorted(entry_points(group="muster.policies").names):
        mean = replay(trace, policy)
        print(
            f"{policy:14}{mean:12.2f} s{best:7.2f} s{mean / best:7.3f}{os.getloadavg()[0]:14.1f}", flush=True
        )


if __name__ == "__main__":
    main()
