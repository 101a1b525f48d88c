"""A run as its controller sees it: a process, and what the inventory asks of it."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from controlplane.provision.inventory_variables import VARIABLES
from controlplane.provision.plan import Plan
from controlplane.system.helpers import started

POLL = 0.2


def _machine() -> str:
    """Process ids mean the same to all that get the same answer here."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{Path('/proc/self/ns/pid').readlink()}"


def run_id(pid: int) -> str:
    return f"{_machine()} {pid} {started(pid)}"


def has_died(run: str) -> bool:
    """Whether it is known to have. Of another machine's run, nothing is."""
    machine, _, process = run.partition(" ")
    return machine == _machine() and run != run_id(int(process.split()[0]))


def keep_lock(run: str, renew: Callable[[], bool], every: float) -> None:
    """Leaves a process behind that calls `renew`, until the run dies or that says the lock is gone.

    The playbook cannot do it: one task, such as a download or a question, may outlast the lock's lease.
    """
    if os.fork():
        return
    try:
        os.setsid()
        null = os.open(os.devnull, os.O_RDWR)
        for inherited in Path("/proc/self/fd").iterdir():  # Ansible waits for its pipes to close
            os.dup2(null, int(inherited.name))
        due = time.monotonic() + every
        while not has_died(run):
            if time.monotonic() >= due:
                due = time.monotonic() + every
                with suppress(Exception):  # the head may answer next time
                    if not renew():
                        break
            time.sleep(POLL)
    finally:
        os._exit(0)


def make_request(
    plan: Plan,
    nodes: Sequence[str],
    ids: Mapping[str, str],
    declared: Sequence[str],
    given: Mapping[str, Any],
) -> dict[str, Any]:
    """A proposal.Request. `given` has the rollout's variables, with None for those that are not set."""
    values = {key: VARIABLES[key](value) for key, value in given.items() if value is not None}
    in_slurm = {node["name"] for node in plan["slurm_nodes"]}
    request = {
        "named": {name: plan["machines"][name]["image"] for name in nodes},
        "ids": dict(ids),
        "image": values.get("muster_to_image"),
        "head_image": plan["machines"][plan["head"]].get("image"),
        "declared": list(declared),
        "needs_playbook": [
            name
            for name in nodes
            if plan["makes_ssh_key"] or name in in_slurm or plan["node_roles"].get(name)
        ],
        "retry_rejected": values.get("muster_retry_rejected"),
        **{key: values.get(f"muster_rollout_{key}") for key in ("limit", "failures", "patience")},
    }
    return {key: value for key, value in request.items() if value is not None}
