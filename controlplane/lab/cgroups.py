"""Whatever the lab starts runs in a cgroup of its own, so that it can all be found and ended at once."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil

from controlplane.lab.commands import wait_until
from controlplane.model.errors import MusterError

# The second shell outlives this call. Since the first is in the cgroup already, no start can escape a cut.
DETACH = 'echo $$ >"$0/cgroup.procs" && exec setsid --fork "$@"'


def mount_point() -> Path:
    for mount in psutil.disk_partitions(all=True):
        if mount.fstype == "cgroup2":
            return Path(mount.mountpoint)
    raise MusterError("the lab needs cgroup v2, and this machine has it mounted nowhere")


def folder(name: str = "") -> Path:
    return mount_point() / "muster-lab" / name


def is_running(name: str) -> bool:
    try:
        return "populated 1" in (folder(name) / "cgroup.events").read_text()
    except OSError:  # it is gone, or going
        return False


def start(name: str, command: Sequence[str | Path], log: Path) -> None:
    """Run the command in the background, in the log's folder."""
    (leaf := folder(name) / "main").mkdir(parents=True, exist_ok=True)
    for parent in (mount_point(), folder(), folder(name)):  # hand down the controllers that this machine has
        present = set((parent / "cgroup.controllers").read_text().split())
        wanted = {"cpu", "cpuset", "memory", "pids"} & present
        (parent / "cgroup.subtree_control").write_text(" ".join(f"+{controller}" for controller in wanted))
    with log.open("a") as output:
        subprocess.run(
            ["sh", "-c", DETACH, leaf, *command],
            cwd=log.parent,
            env={"PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            check=True,
        )


def kill(name: str = "") -> None:
    """With no name, all that the lab runs."""
    if not (cgroup := folder(name)).exists():
        return

    def emptied() -> bool:
        (cgroup / "cgroup.kill").write_text("1")
        return not is_running(name)

    wait_until(emptied, f"the processes in {cgroup} to end")
    for below, _, _ in os.walk(cgroup, topdown=False):
        Path(below).rmdir()
