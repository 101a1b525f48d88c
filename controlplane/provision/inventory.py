"""Finds every mistake in an inventory. It reads no file and connects to nothing."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from ClusterShell.NodeSet import NodeSet

from controlplane.model.errors import BadInput, suggest
from controlplane.model.machines import BOOT_PORT, ENROL_PORT, MANUAL_ADDRESS, MANUAL_PORT
from controlplane.model.nodes import NODE_NAME
from controlplane.model.settings import HeadSettings, parse_settings
from controlplane.provision.inventory_readers import Wrong
from controlplane.provision.inventory_variables import CLUSTER_WIDE, VARIABLES, Reading


@dataclass(frozen=True)
class Mistake:
    hosts: tuple[str, ...]  # none, if it is in the inventory as a whole
    fault: str  # `cause; remedy`

    def __str__(self) -> str:
        return f"{_fold(self.hosts) or 'inventory'}: {' '.join(self.fault.split())}"


@dataclass(frozen=True)
class Unreadable:
    """Stands for a value that Ansible could not work out: a broken template, or a locked vault."""

    fault: str


@dataclass(frozen=True)
class _Host:
    name: str
    given: Mapping[str, object]
    values: dict[str, Any]  # those that are right, in their plain form

    @property
    def boot(self) -> str:
        return str(self.values.get("muster_boot", "adopted"))

    @property
    def address(self) -> IPv4Address | IPv6Address | str:
        typed = str(self.values.get("muster_address") or self.given.get("ansible_host", self.name)).strip()
        try:
            return ip_address(typed)
        except ValueError:
            return typed.lower()


def is_checked(variable: str) -> bool:
    """Whether `check` looks at this variable. The others need not be worked out for it."""
    return variable == "ansible_host" or variable.lower().startswith(("muster_", "muster-"))


def members_of(groups: Mapping[str, Sequence[str]]) -> list[str]:
    """Hosts outside these groups are not Muster's, and are left alone."""
    names = (str(name) for group in ("head", "compute", "ssh") for name in groups.get(group, ()))
    return list(dict.fromkeys(names))


def check(hosts: Mapping[str, Mapping[str, object]], groups: Mapping[str, Sequence[str]]) -> list[Mistake]:
    members = [_Host(name, hosts[name], {}) for name in members_of(groups)]
    read = Reading()
    # A mistake in a group's variable shows on each of its hosts, and is listed once.
    alike: dict[str, list[str]] = defaultdict(list)
    for host in members:
        for fault in (*_read_variables(host, read), *_host_faults(host, host.name in groups.get("head", ()))):
            alike[fault].append(host.name)
    return [
        *_group_mistakes(groups),
        *(Mistake(tuple(named), fault) for fault, named in alike.items()),
        *_slurm_mistakes(members, groups),
        *_network_mistakes(members, groups),
        *_port_mistakes(members, groups),
        *_clashes(members),
        *_disagreements(members),
    ]


def _group_mistakes(groups: Mapping[str, Sequence[str]]) -> Iterator[Mistake]:
    heads, compute = groups.get("head", ()), groups.get("compute", ())
    if not heads:
        yield Mistake((), "the group head has no host; put the head node in it")
    if len(heads) > 1:
        yield Mistake(tuple(heads), "a cluster has one head; keep one of these in the group head")
    if not compute and not groups.get("ssh"):
        yield Mistake((), "the group compute has no host; put the nodes that run jobs in it")
    if strays := tuple(name for name in groups.get("canary", ()) if name not in compute):
        yield Mistake(strays, "a canary must run jobs; add it to the group compute, or take it out of canary")
    if strays := tuple(name for name in groups.get("slurm", ()) if name not in compute):
        yield Mistake(strays, "Slurm's nodes are compute nodes; add it to compute, or take it out of slurm")
    if both := tuple(name for name in groups.get("ssh", ()) if name in compute):
        yield Mistake(both, "the group ssh is for machines with no nanny; take it out of ssh or of compute")


def _slurm_mistakes(hosts: Sequence[_Host], groups: Mapping[str, Sequence[str]]) -> Iterator[Mistake]:
    nodes = [host for host in hosts if host.name in groups.get("slurm", ())]
    for size in ("muster_slots", "muster_memory"):
        if unsized := tuple(host.name for host in nodes if size not in host.given):
            yield Mistake(unsized, f"slurm.conf states each node's size; set {size}")
    if by_uuid := tuple(
        host.name for host in nodes if not all(map(str.isdigit, host.values.get("muster_gpus", ())))
    ):
        yield Mistake(by_uuid, "Slurm finds GPUs by their device files; list indices in muster_gpus")
    for head in (host for host in hosts if nodes and host.name in groups.get("head", ())):
        shares = head.given.get("muster_shared") or all(node.given.get("muster_mounts") for node in nodes)
        if not (shares or "slurm_spool" in head.values.get("muster_settings", {})):
            yield Mistake(
                (), "Slurm's tasks are staged in a folder that all machines share; set muster_shared"
            )


def _network_mistakes(hosts: Sequence[_Host], groups: Mapping[str, Sequence[str]]) -> Iterator[Mistake]:
    imaged, without_nanny = [host for host in hosts if host.boot != "adopted"], set(groups.get("ssh", ()))
    if bare := tuple(host.name for host in imaged if host.name in without_nanny):
        yield Mistake(bare, "the group ssh is for machines that keep their own system; remove muster_boot")
    cluster = {key: host.values[key] for host in hosts for key in CLUSTER_WIDE if key in host.values}
    network, gateway = cluster.get("muster_network"), cluster.get("muster_gateway")
    if imaged and not any("muster_network" in host.given for host in hosts):
        yield Mistake((), "imaged machines take their prefix length from muster_network; set it for all")
    if imaged and network and network.version != 4:
        yield Mistake((), f"machines boot over IPv4, and {network} is not; give an IPv4 muster_network")
    if gateway and network and ip_address(gateway) not in network:
        yield Mistake((), f"muster_gateway {gateway} is outside the network {network}; correct one of them")
    for head in (host for host in hosts if host.name in groups.get("head", ())):
        uplink = head.values.get("muster_uplink")
        listens = head.values.get("muster_discover")
        if (imaged or uplink or listens) and "muster_interface" not in head.given:
            yield Mistake((head.name,), "the head serves nodes on one named interface; set muster_interface")
        if uplink and uplink == head.values.get("muster_interface"):
            yield Mistake((head.name,), f"{uplink} faces the nodes; name another interface in muster_uplink")
        if uplink and not imaged and not any("muster_network" in host.given for host in hosts):
            yield Mistake((head.name,), "muster_uplink passes on one network's traffic; set muster_network")
        if listens and not imaged and not any("muster_network" in host.given for host in hosts):
            yield Mistake((head.name,), "muster_discover proposes addresses in muster_network; set it")


def _port_mistakes(hosts: Sequence[_Host], groups: Mapping[str, Sequence[str]]) -> Iterator[Mistake]:
    """All of these listen on the head's cluster address, and a daemon that loses its port does not start."""
    for head in (host for host in hosts if host.name in groups.get("head", ())):
        settings = parse_settings(HeadSettings, head.values.get("muster_settings", {}))
        ports = {"the setting port": settings.port, "the setting metrics_port": settings.metrics_port}
        if head.name in groups.get("compute", ()):
            ports["muster_nanny_port"] = head.values.get("muster_nanny_port")
        if not ip_address(head.values.get("muster_manual_address", MANUAL_ADDRESS)).is_loopback:
            ports["muster_manual_port"] = head.values.get("muster_manual_port", MANUAL_PORT)
        taken = dict.fromkeys((BOOT_PORT, ENROL_PORT), "the boot service")
        for name, port in ports.items():
            if port and (owner := taken.setdefault(port, name)) != name:
                yield Mistake((head.name,), f"{name} is {port}, which {owner} has; choose another")


def _read_variables(host: _Host, read: Reading) -> Iterator[str]:
    for name in filter(is_checked, host.given):
        value = host.given[name]
        if name != "ansible_host" and name not in VARIABLES:
            yield f"there is no variable {name}; {suggest(name, VARIABLES)}"
        elif isinstance(value, Unreadable):
            yield f"{name}: {value.fault}"
        elif name in VARIABLES:
            try:
                host.values[name] = read(name, value)
            except (Wrong, BadInput) as error:
                yield from (f"{name}: {fault}" for fault in error.args)


def _host_faults(host: _Host, is_head: bool) -> Iterator[str]:
    if not re.fullmatch(NODE_NAME, host.name):
        yield "this cannot be a node's name; use up to 63 letters, digits, '.', '-' and '_'"

    boot = host.boot
    if boot == "diskless" and is_head:
        yield "muster_boot is diskless, but the head serves the boot; make it disk or adopted here"
    elif boot != "adopted":
        if "muster_mac" not in host.given:
            yield f"muster_boot is {boot}, which needs muster_mac; add the MAC of the interface that boots"
        if boot == "disk" and "muster_disk" not in host.given and not is_head:
            yield "muster_boot is disk, which needs muster_disk; name the disk by its serial or wwn"
        if boot == "diskless" and host.values.get("muster_persistent"):
            yield "a diskless node keeps nothing; set muster_persistent only where muster_boot is disk"
        if not re.fullmatch(r"[A-Za-z0-9]+([.-]+[A-Za-z0-9]+)*", host.name):
            yield "an imaged machine takes this for its host name; use only letters, digits, '.' and '-'"

    for kept in host.values.get("muster_persistent", ()):
        for mount in host.values.get("muster_mounts", ()):
            if f"{kept}/".startswith(f"{mount['path']}/"):
                yield f"the mount on {mount['path']} would hide {kept}; take that out of muster_persistent"

    address, network = host.address, host.values.get("muster_network")
    if isinstance(address, str):
        is_name = re.fullmatch(r"(?![0-9.]*\Z)[\w.-]+", address)
        if not is_name and isinstance(host.given.get("ansible_host"), str | int | float):
            yield f"ansible_host: {address!r} is neither an address nor a host name; correct it"
    elif network and address not in network:
        yield f"{address} is outside the network {network}; correct one of them, or set muster_address"
    elif network and network.num_addresses > 2 and address in (network[0], network[-1]):
        yield f"{address} is reserved in the network {network}; give ansible_host another address"


def _grouped(hosts: Sequence[_Host], key: Callable[[_Host], Hashable]) -> dict[Hashable, tuple[str, ...]]:
    names: dict[Hashable, list[str]] = defaultdict(list)
    for host in hosts:
        names[key(host)].append(host.name)
    return {value: tuple(named) for value, named in names.items() if value is not None}


def _clashes(hosts: Sequence[_Host]) -> Iterator[Mistake]:
    unique: dict[str, Callable[[_Host], Hashable]] = {
        "name": lambda host: host.name.lower(),
        "address": lambda host: (
            None if isinstance(host.given.get("ansible_host"), Unreadable) else host.address
        ),
        "MAC": lambda host: host.values.get("muster_mac"),
    }
    for what, key in unique.items():
        for value, names in _grouped(hosts, key).items():
            if len(names) > 1:
                yield Mistake(names, f"they share the {what} {value}; give each its own")


def _disagreements(hosts: Sequence[_Host]) -> Iterator[Mistake]:
    # For each thing that must be the same everywhere: its values, and who has each.
    seen: dict[str, dict[object, list[str]]] = defaultdict(lambda: defaultdict(list))
    for host in hosts:
        for name in CLUSTER_WIDE:
            if name in host.values:
                seen[name][host.values[name]].append(host.name)
        for user in host.values.get("muster_users", ()):
            seen[f"the uid of {user['name']}"][user["uid"]].append(host.name)
            seen[f"the user with uid {user['uid']}"][user["name"]].append(host.name)
    for what, values in seen.items():
        (usual, most), *others = sorted(values.items(), key=lambda item: -len(item[1]))
        for value, names in others:
            yield Mistake(
                tuple(names), f"{what} is {value}, but {usual} on {_fold(most)}; set it once, for all"
            )


def _fold(names: Sequence[str]) -> str:
    if all(re.fullmatch(NODE_NAME, name) for name in names) and len(names) > 2:
        return str(NodeSet.fromlist(names))
    return ",".join(names)
