"""The row that needs the lab: site.yml with nothing to change, as the cluster grows."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from benchmarks.figures import Figure, at_most
from benchmarks.rig import Rig

PROJECT = Path(__file__).parents[1]
RECAP = re.compile(r"^n(\d+) +: ok=(\d+) +changed=(\d+) .* skipped=(\d+)", re.MULTILINE)


class Run(NamedTuple):
    nodes: int
    seconds: float
    tasks: list[int]  # on each node, with the skipped ones. The first also bears those that run once for all


def site(rig: Rig) -> Iterator[Figure]:
    few, many = _measure((2, 3) if rig.tiny else (4, 40))
    usual = median_low(many.tasks)
    text = f"{usual} tasks; {many.tasks[0]} on the first, which bears those that run once for all"
    yield at_most(15, "`site.yml` with nothing to change, on an imaged node", usual, text)
    ratio = (many.seconds / many.nodes) / (few.seconds / few.nodes)
    text = f"{ratio:.2f} times as long for each: {many.seconds:.0f} s against {few.seconds:.0f} s in all"
    yield at_most(1, f"The same on {many.nodes} nodes against {few.nodes}", ratio, text)


def _measure(sizes: Sequence[int]) -> Iterator[Run]:
    """It takes the lab down, before and after."""
    _run("muster", "lab", "down")
    try:
        for nodes in sorted(sizes):
            _run("muster", "lab", "up", "--nodes", str(nodes))
            _run("ansible-playbook", "site.yml")
            started = time.monotonic()
            output = _run("ansible-playbook", "site.yml")
            seconds = time.monotonic() - started
            rows = sorted(tuple(map(int, row)) for row in RECAP.findall(output))
            if len(rows) != nodes + 1 or any(changed for _, _, changed, _ in rows):
                sys.exit(f"{output}\nThis run left a machine out, or changed something.")
            yield Run(nodes, seconds, [ok + skipped for _, ok, _, skipped in rows[1:]])
    finally:
        _run("muster", "lab", "down")


def _run(*command: str) -> str:
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}
    done = subprocess.run(command, cwd=PROJECT, env=env, input="", capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\n`{' '.join(command)}` failed.")
    return done.stdout
