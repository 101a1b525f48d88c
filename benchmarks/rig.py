"""What the rows share: local clusters with default settings, and tasks that prove that they ran."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from controlplane.client import Client
from controlplane.system.claims import holder

MUSTER = str(Path(sys.executable).with_name("muster"))
MIB = 2**20


class Marks:
    """Each task is a shell that appends its own number to one file, whichever engine runs it."""

    def __init__(self, folder: Path) -> None:
        descriptor, name = tempfile.mkstemp(prefix="marks-", dir=folder)
        os.close(descriptor)
        self.path = Path(name)

    def command(self, number: object) -> list[str]:
        return ["/bin/sh", "-c", f"echo {number} >>{self.path}"]

    def numbers(self) -> list[int]:
        return sorted(map(int, self.path.read_bytes().split()))

    def check(self, count: int) -> None:
        found = self.numbers()
        insist(found == list(range(1, count + 1)), f"{count} tasks were to run once; {len(found)} marks")


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder, self.state = folder, folder / "cluster"
        self.env = os.environ | {"MUSTER_DIR": str(self.state)}
        self.client = Client(self.state / "head.sock", folder=folder)

    def muster(self, *arguments: object) -> str:
        command = [MUSTER, *map(str, arguments)]
        return subprocess.check_output(command, env=self.env, cwd=self.folder, text=True)

    @property
    def head(self) -> psutil.Process:
        return _holder(self.state / "head")

    @property
    def nanny(self) -> psutil.Process:
        return _holder(self.state / "nodes/n1")

    def cpu(self) -> float:
        """Of the head, the nanny and their helpers, without the tasks' own."""
        return cpu([self.head, self.nanny, *self.head.children(), *self.nanny.children()])

    def succeed(self, jobs: Iterable[int]) -> None:
        for job in jobs:
            view = self.client.wait(job, timeout=300, tasks=0)
            insist(view.state == "succeeded", f"job {job} is {view.state}: {view.reason}")

    def array(self, count: int) -> float:
        """Seconds from submission until the head has stored the last result."""
        marks, began = Marks(self.folder), time.monotonic()
        self.succeed([self.client.submit(marks.command("$MUSTER_INDEX"), array=f"1-{count}").id])
        seconds = time.monotonic() - began
        marks.check(count)
        return seconds


@dataclass
class Rig:
    folder: Path
    tiny: bool
    peers: list[str]

    def size(self, full: int, tiny: int) -> int:
        return tiny if self.tiny else full

    def subfolder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @contextmanager
    def cluster(self, slots: int = 8, nodes: int = 1, **settings: object) -> Iterator[Cluster]:
        cluster = Cluster(self.subfolder())
        options = [f"--set={key}={value}" for key, value in settings.items()]
        cluster.muster("local", "start", "--nodes", nodes, "--slots", slots, *options)
        try:
            if nodes:
                cluster.array(2 * slots)  # the keepers start, as the peers' workers do before they are timed
            yield cluster
        finally:
            cluster.muster("local", "stop")


def cpu(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def insist(condition: object, complaint: str) -> None:
    if not condition:
        raise RuntimeError(complaint)


def until(condition: Callable[[], object], what: str, seconds: float = 120, every: float = 0.05) -> None:
    end = time.monotonic() + seconds
    while not condition():
        insist(time.monotonic() < end, f"gave up waiting for {what}")
        time.sleep(every)


def _holder(state: Path) -> psutil.Process:
    insist(pid := holder(state), f"the daemon of {state} is not running")
    return psutil.Process(pid)
