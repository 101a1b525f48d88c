"""A cgroup for each keeper and so for its task, where systemd has delegated the nanny's own.

The cgroup lasts as long as the keeper, since moving a process between cgroups takes longer than a short task.
"""

import asyncio
import logging
import os
from contextlib import suppress
from pathlib import Path

import psutil

from controlplane.nanny import facts
from controlplane.nanny.boards import RUN_MARK

log = logging.getLogger(__name__)
CGROUPS = Path("/sys/fs/cgroup")
OWN_LEAF = "nanny"


class Confinement:
    def __init__(self, slots: int) -> None:
        self._root = _delegated()
        self._controllers: set[str] = set()
        if self._root:
            (self._root / OWN_LEAF).mkdir(exist_ok=True)
            (self._root / OWN_LEAF / "cgroup.procs").write_text("0")
            self._controllers = {"cpuset", "memory"} & set(
                (self._root / "cgroup.controllers").read_text().split()
            )
            (self._root / "cgroup.subtree_control").write_text(
                " ".join(f"+{name}" for name in self._controllers)
            )
            for left_over in self._root.glob("keeper-*"):
                self.forget(int(left_over.name.removeprefix("keeper-")))
            log.info(
                "Tasks get cgroups, with the controllers: %s.", ", ".join(sorted(self._controllers)) or "none"
            )
        # A slot is a core or, where there are more slots than that, a thread. Beyond that they share.
        cores = facts.cores()
        threads = [(cpu,) for core in cores for cpu in core]
        units = cores if slots <= len(cores) else threads if slots <= len(threads) else []
        self._units = units if "cpuset" in self._controllers else []
        self._taken: set[int] = set()

    def take_cpus(self, slots: int) -> tuple[int, ...]:
        free = [unit for unit in self._units if self._taken.isdisjoint(unit)]
        cpus = tuple(cpu for unit in free[:slots] for cpu in unit) if len(free) >= slots else ()
        self.hold_cpus(cpus)
        return cpus

    def hold_cpus(self, cpus: tuple[int, ...]) -> None:
        self._taken.update(cpus)

    def free_cpus(self, cpus: tuple[int, ...]) -> None:
        self._taken.difference_update(cpus)

    def enter(self, keeper: int, cpus: tuple[int, ...], memory: int) -> None:
        if not (group := self._group(keeper)):
            return
        if not group.exists():
            group.mkdir()
            (group / "cgroup.procs").write_text(str(keeper))
        if "cpuset" in self._controllers:
            (group / "cpuset.cpus").write_text(",".join(map(str, cpus)) + "\n")
        if "memory" in self._controllers:
            (group / "memory.max").write_text(str(memory or "max"))
            if (group / "memory.swap.max").exists():
                (group / "memory.swap.max").write_text("0" if memory else "max")

    def oom_kills(self, keeper: int) -> int:
        group = self._group(keeper)
        if not group or "memory" not in self._controllers or not group.exists():
            return 0
        return int(
            dict(line.split() for line in (group / "memory.events").read_text().splitlines())["oom_kill"]
        )

    async def sweep(self, keeper: int, attempt: str, node: str) -> None:
        """Kills what a dead keeper left, and returns when it is gone."""
        group = self._group(keeper)
        if group and group.exists():
            (group / "cgroup.kill").write_text("1")
            while "populated 1" in (group / "cgroup.events").read_text():
                await asyncio.sleep(0.05)
            return
        while await asyncio.to_thread(_kill_marked, attempt, node):
            await asyncio.sleep(0.05)

    def forget(self, keeper: int) -> None:
        """A cgroup that still holds a process stays."""
        if group := self._group(keeper):
            with suppress(OSError):
                group.rmdir()

    def _group(self, keeper: int) -> Path | None:
        return self._root / f"keeper-{keeper}" if self._root else None


def _delegated() -> Path | None:
    own = CGROUPS / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    own = own.parent if own.name == OWN_LEAF else own
    try:
        return own if os.getxattr(own, "user.delegate") == b"1" and os.access(own, os.W_OK) else None
    except OSError:
        return None


def _kill_marked(attempt: str, node: str) -> bool:
    """With no cgroup and no keeper, the environment is all that ties a process to its task."""
    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            environment = process.environ()
            if (environment.get(RUN_MARK), environment.get("MUSTER_NODE")) == (attempt, node):
                process.kill()
                found = True
    return found
