"""What follows from a checked inventory: addresses, and the daemons' settings."""

import socket
from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from typing import Any, TypedDict

import msgspec

from controlplane.model.errors import BadInput
from controlplane.model.settings import HeadSettings, parse_settings
from controlplane.provision import descriptions
from controlplane.provision.dispatchers import SSH_KEY, SlurmNode, dispatcher_settings, slurm_node, ssh_host
from controlplane.provision.files import value_digest
from controlplane.provision.inventory import members_of
from controlplane.provision.inventory_variables import CLUSTER_WIDE, VARIABLES, Reading

Variables = Mapping[str, Any]

# The settings that have an inventory variable of their own.
HEAD_VARIABLES = {"cluster": "muster_cluster", "time_zone": "muster_time_zone", "shared": "muster_shared"}
NANNY_VARIABLES = {
    "port": "muster_nanny_port",
    **{key: f"muster_{key}" for key in ("slots", "gpus", "labels", "comment", "hours")},
}
_READ = VARIABLES.keys() - {"muster_bmc"}  # the plan is logged, so no secret may enter it


class Plan(TypedDict):
    head: str
    head_address: str
    addresses: dict[str, str]
    interface: str | None  # the head's, towards the nodes
    uplink: str | None
    dhcp: str
    cluster: dict[str, Any]  # a Cluster
    machines: dict[str, dict[str, Any]]  # a Machine for the head and for each compute node
    imaged: list[str]  # the nodes that boot an image; never the head
    node_roles: dict[str, list[str]]
    head_settings: dict[str, Any]
    nanny_settings: dict[str, dict[str, Any]]
    slurm_nodes: list[SlurmNode]
    makes_ssh_key: bool
    digest: str  # of what site.yml makes of the inventory


def make_plan(
    hosts: Mapping[str, Variables], groups: Mapping[str, Sequence[str]], look_up: bool = True
) -> Plan:
    """Without `look_up`, a host name stands for its address, and no name server is asked."""
    (head,) = groups["head"]
    given = {name: hosts[name] for name in members_of(groups)}
    read = Reading()
    values = {
        name: {key: read(key, value) for key, value in variables.items() if key in _READ}
        for name, variables in given.items()
    }
    addresses = {name: _address(name, variables, look_up) for name, variables in given.items()}
    cluster = {key: host[key] for host in values.values() for key in CLUSTER_WIDE if key in host}
    head_settings = _head_settings(values[head] | cluster) | {"host": addresses[head]}
    head_settings["members"] = sorted(groups.get("compute", ()))
    mounts = descriptions.mounts(values, head, addresses[head])
    shared = descriptions.shared_paths(mounts, head, addresses[head], groups.get("compute", ()))
    if shared and not groups.get("ssh"):  # nothing is mounted for those machines
        head_settings["shared"] = list(dict.fromkeys([*head_settings.get("shared", ()), *shared]))
    slurm_nodes = [slurm_node(name, addresses[name], values[name]) for name in groups.get("slurm", ())]
    ssh_hosts = [ssh_host(name, addresses[name], values[name]) for name in groups.get("ssh", ())]
    head_settings |= dispatcher_settings(head_settings, groups.get("compute", ()), slurm_nodes, ssh_hosts)
    to_head = {"head_host": addresses[head], "head_port": parse_settings(HeadSettings, head_settings).port}
    nanny_settings = {
        name: to_head | {"host": addresses[name]} | _nanny_settings(values[name], given[name])
        for name in groups.get("compute", ())
    }
    common = descriptions.cluster(head, addresses, values[head] | cluster)
    machines = {
        name: descriptions.machine(name, values[name], common, mounts[name], nanny_settings.get(name))
        for name in (head, *nanny_settings)
    }
    node_roles = {name: roles for name in nanny_settings if (roles := values[name].get("muster_node_roles"))}
    return Plan(
        head=head,
        head_address=addresses[head],
        addresses=addresses,
        interface=values[head].get("muster_interface"),
        uplink=values[head].get("muster_uplink"),
        dhcp=cluster.get("muster_dhcp", "server"),
        cluster=_as_json(common),
        machines=_as_json(machines),
        imaged=[name for name, machine in machines.items() if machine.boot != "adopted" and name != head],
        node_roles=node_roles,
        head_settings=head_settings,
        nanny_settings=nanny_settings,
        slurm_nodes=slurm_nodes,
        makes_ssh_key=head_settings.get("ssh_key") == SSH_KEY,
        digest=value_digest([head_settings, slurm_nodes, common, machines]),
    )


def _as_json(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _head_settings(values: Variables) -> dict[str, Any]:
    settings = dict(values.get("muster_settings", {}))
    settings |= {key: values[name] for key, name in HEAD_VARIABLES.items() if name in values}
    admins = [user["name"] for user in values.get("muster_users", []) if user.get("admin")]
    settings["admins"] = sorted({*settings.get("admins", []), *values.get("muster_admins", []), *admins})
    return settings


def _nanny_settings(values: Variables, given: Variables) -> dict[str, Any]:
    settings = dict(values.get("muster_node_settings", {}))
    settings |= {key: values[name] for key, name in NANNY_VARIABLES.items() if name in values}
    if "muster_memory" in given:  # as typed, since the nanny wants the unit
        settings["memory"] = str(given["muster_memory"])
    return settings


def _address(name: str, variables: Variables, look_up: bool) -> str:
    """A host name is looked up here, once. On its own machine it often stands for loopback."""
    typed = str(variables.get("muster_address") or variables.get("ansible_host") or name).strip()
    try:
        return str(ip_address(typed))
    except ValueError:
        remedy = "set muster_address to its address on the cluster's network"
    if not look_up:
        return typed
    try:
        found = socket.gethostbyname(typed)
    except (OSError, UnicodeError):
        raise BadInput(f"{name}: no address is known for {typed}; {remedy}") from None
    if ip_address(found).is_loopback:
        raise BadInput(f"{name}: {typed} is {found} here, which other machines cannot reach; {remedy}")
    return found
