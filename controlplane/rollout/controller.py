"""A run as its controller sees it: a process, and what the inventory asks of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from controlplane.provision.inventory_variables import VARIABLES
from controlplane.provision.plan import Plan
from controlplane.system.helpers import started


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
