"""What the groups `slurm` and `ssh` add to the plan."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from controlplane.model.errors import BadInput
from controlplane.model.settings import HeadSettings, parse_settings

SSH_KEY = "/var/lib/muster/ssh/key"
SSH_KNOWN_HOSTS = "/var/lib/muster/ssh/known_hosts"


class SlurmNode(TypedDict):
    name: str
    address: str
    cpus: int
    megabytes: int
    gpus: list[str]


def slurm_node(name: str, address: str, values: Mapping[str, Any]) -> SlurmNode:
    megabytes, gpus = values["muster_memory"] // 2**20, values.get("muster_gpus", [])
    return SlurmNode(name=name, address=address, cpus=values["muster_slots"], megabytes=megabytes, gpus=gpus)


def ssh_host(name: str, address: str, values: Mapping[str, Any]) -> dict[str, Any]:
    keys = ("slots", "labels", "comment", "hours")
    offers = {key: values[f"muster_{key}"] for key in keys if f"muster_{key}" in values}
    return {"name": name, "host": address, **offers}


def dispatcher_settings(
    given: Mapping[str, Any],
    compute: Sequence[str],
    slurm_nodes: Sequence[SlurmNode],
    ssh_hosts: Sequence[Mapping[str, Any]],
) -> dict[str, Any]:
    """Each group turns its dispatcher on, and makes it the default if no node is left for the nannies."""
    site, added = parse_settings(HeadSettings, given), dict[str, Any]()
    turned_on = [name for name, hosts in (("slurm", slurm_nodes), ("ssh", ssh_hosts)) if hosts]
    if turned_on:
        added["dispatchers"] = sorted({*site.dispatchers, *turned_on})
    if len(slurm_nodes) == len(compute) and "dispatcher" not in given:
        added["dispatcher"] = turned_on[0]
    if slurm_nodes and not site.slurm_spool:
        if not site.shared:
            raise BadInput("Slurm's tasks are staged in a folder that all machines share; set muster_shared")
        added["slurm_spool"] = f"{site.shared[0].rstrip('/')}/muster-slurm"
    if ssh_hosts:
        added["ssh_hosts"] = [*given.get("ssh_hosts", ()), *ssh_hosts]
    if "ssh" in (site.dispatcher, *site.dispatchers, *turned_on) and not site.ssh_key:
        added |= {"ssh_key": SSH_KEY, "ssh_known_hosts": given.get("ssh_known_hosts", SSH_KNOWN_HOSTS)}
    return added
