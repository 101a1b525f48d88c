"""Times site.yml with nothing to change, in a lab that grows. Its arguments are the numbers of nodes."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[1]
SIZES = (4, 12, 40)
RECAP = re.compile(r"^n(\d+) +: ok=(\d+) +changed=(\d+) .* skipped=(\d+)", re.MULTILINE)


class Run(NamedTuple):
    nodes: int
    seconds: float
    tasks: list[int]  # on each node, with the skipped ones. The first also bears those that run once for all


def measure(sizes: Sequence[int]) -> Iterator[Run]:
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


if __name__ == "__main__":
    print(
        "| Nodes | Time | For each node | Tasks on most nodes | On the first | On any other |\n"
        + "|---" * 6
        + "|"
    )
    for run in measure([int(word) for word in sys.argv[1:]] or SIZES):
        tasks = f"{statistics.median_low(run.tasks)} | {run.tasks[0]} | {max(run.tasks[1:], default=0)}"
        print(
            f"| {run.nodes} | {run.seconds:.1f} s | {run.seconds / run.nodes:.2f} s | {tasks} |", flush=True
        )
