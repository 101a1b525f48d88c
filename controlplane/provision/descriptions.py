"""The cluster and its machines, as a checked inventory describes them."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import msgspec

from controlplane.model.machines import Account, Cluster, Machine, Mount
from controlplane.model.settings import HeadSettings

Values = Mapping[str, Any]

_MACHINE_FIELDS = ("boot", "mac", "disk", "scratch", "persistent", "kernel_options", "trial_time")


def cluster(head: str, addresses: dict[str, str], values: Values) -> Cluster:
    network = values.get("muster_network")
    return Cluster(
        name=values.get("muster_cluster", HeadSettings().cluster),
        head=head,
        addresses=addresses,
        network=str(network) if network else None,
        gateway=values.get("muster_gateway", addresses[head] if "muster_uplink" in values else None),
        users=_accounts(values),
        root_keys=values.get("muster_root_keys", ()),
        time_servers=tuple(values.get("muster_time_servers", ())),
    )


def machine(
    name: str, values: Values, common: Cluster, mounted: Sequence[Mount], nanny: dict[str, Any] | None
) -> Machine:
    fields = {key: values[f"muster_{key}"] for key in _MACHINE_FIELDS if f"muster_{key}" in values}
    if fields.get("boot", "adopted") != "adopted":
        fields["image"] = values.get("muster_image", "head" if name == common.head else "compute")
    users = _accounts(values)
    return msgspec.structs.replace(
        msgspec.convert({"name": name, **fields}, Machine),
        users=None if users == common.users else users,
        mounts=tuple(mounted),
        nanny=nanny,
        roles=tuple(values.get("muster_node_roles", ())),
    )


def mounts(hosts: Mapping[str, Values], head: str, head_address: str) -> dict[str, list[Mount]]:
    """What each machine mounts. The head does not mount what it serves under that same path."""
    found = {
        name: msgspec.convert(host.get("muster_mounts", []), list[Mount]) for name, host in hosts.items()
    }
    found[head] = [mount for mount in found[head] if not _is_served_by(mount, head, head_address)]
    return found


def shared_paths(
    mounted: Mapping[str, Sequence[Mount]], head: str, head_address: str, compute: Sequence[str]
) -> list[str]:
    """The paths under which the head and every node see the same file system."""
    nodes = [name for name in compute if name != head]
    return [
        mount.path
        for mount in (mounted[nodes[0]] if nodes else ())
        if all(_has(mounted[name], mount) for name in nodes)
        and (_has(mounted[head], mount) or _is_served_by(mount, head, head_address))
    ]


def _has(mounted: Sequence[Mount], wanted: Mount) -> bool:
    return any((mount.path, mount.source) == (wanted.path, wanted.source) for mount in mounted)


def _is_served_by(mount: Mount, name: str, address: str) -> bool:
    server, _, export = mount.source.partition(":/")
    is_named = server.strip("[]").lower() in (name.lower(), address)
    return is_named and PurePosixPath("/", export) == PurePosixPath(mount.path)


def _accounts(values: Values) -> tuple[Account, ...]:
    return msgspec.convert(values.get("muster_users", []), tuple[Account, ...])
