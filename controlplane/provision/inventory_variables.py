"""Every `muster_` variable that an inventory may set, with the function that reads it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from controlplane.model.nodes import LABEL_NAME
from controlplane.model.settings import HeadSettings, NannySettings, parse_settings
from controlplane.model.units import parse_duration, parse_size
from controlplane.provision import inventory_machines as machines
from controlplane.provision.head_items import read_items
from controlplane.provision.inventory_bmc import bmc
from controlplane.provision.inventory_readers import (
    Reader,
    Wrong,
    address,
    each,
    faults,
    flag,
    host,
    interface,
    line,
    list_of,
    mapping,
    matching,
    network,
    one_of,
    path,
    plain,
    plain_name,
    record,
    text,
    whole,
)
from controlplane.provision.inventory_rollout import ROLLOUT
from controlplane.roster.criteria import BUILT_IN_KEYS
from controlplane.roster.hours import parse_hours

_ssh_key = matching(
    r"(.* )?(ssh|ecdsa|sk)-[\w@.-]+ AAAA[A-Za-z0-9+/]+=*( .*)?",
    "an SSH public key",
    "paste the one line of a .pub file",
)
_account = matching(
    r"[A-Za-z_][A-Za-z0-9_.-]{0,31}", "an account name", "use up to 32 letters, digits, '.', '-' and '_'"
)
_USER: dict[str, Reader] = {
    "name": _account,
    "uid": whole(1, 2**32 - 2),
    "admin": flag,
    "groups": list_of(_account),
    "shell": matching(r"/[^\x00-\x1f:]*", "an absolute path", "start it with /"),
    "ssh_keys": list_of(_ssh_key),
}


def _users(value: object) -> list[dict[str, Any]]:
    users = list_of(lambda user: user)(value)
    records = [user for user in users if isinstance(user, Mapping)]
    repeated = [
        f"{count} users have the {key} {shared}; give each its own"
        for key in ("name", "uid")
        for shared, count in Counter(str(user[key]) for user in records if key in user).items()
        if count > 1
    ]
    places = [
        f"user {user.get('name', number) if isinstance(user, Mapping) else number}"
        for number, user in enumerate(users, 1)
    ]
    read = partial(record, _USER, needed=("name", "uid"))
    return each(((place, read, user) for place, user in zip(places, users, strict=True)), repeated)


def _root_keys(value: object) -> tuple[str, ...]:
    if not (keys := list_of(_ssh_key)(value)):
        raise Wrong("with no key, nobody could log in to an imaged machine; add one, or remove the variable")
    return tuple(keys)


def _time_zone(value: object) -> str:
    try:
        return ZoneInfo(text(value)).key
    except (LookupError, OSError, ValueError):
        raise Wrong(f"{text(value)!r} is not a time zone; give a name such as Europe/Berlin") from None


def _site_settings(value: object, ours: Iterable[str]) -> dict[str, Any]:
    settings = {str(key): item for key, item in plain(mapping(value)).items()}
    if taken := [key for key in ours if key in settings]:
        raise Wrong(*(f"{key} is for site.yml to set; remove it" for key in taken))
    return settings


def _node_settings(value: object) -> dict[str, Any]:
    settings = _site_settings(value, ours=("head_host", "head_port", "host", "identity", "mounts", "awaits"))

    def read(setting: Any) -> None:
        parse_settings(NannySettings, {"head_host": "", **setting})

    each(("", read, {key: item}) for key, item in settings.items())
    return settings


def _settings(value: object) -> dict[str, Any]:
    settings = _site_settings(value, ours=("host", "identity", "authority", "members", "socket"))
    # One complaint at a time is all that `parse_settings` makes, so ask about each key as well.
    read = partial(parse_settings, HeadSettings)
    if together := faults(read, settings):
        roomy = {"heartbeat": "1ms", "lease": "1000d"}
        singly = [fault for key, item in settings.items() for fault in faults(read, roomy | {key: item})]
        raise Wrong(*dict.fromkeys(together + singly))
    return settings


def _gpus(value: object) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. A count stands for the first so many."""
    if not isinstance(value, list | tuple):
        return [str(number) for number in range(whole(0, 1024)(value))]
    gpu = matching(r"[\w/-]+", "a GPU's index or UUID", "copy it from `nvidia-smi -L`")
    names = list_of(gpu)([str(item) for item in value])
    if len(set(names)) < len(names):
        raise Wrong("a GPU is listed twice; list each once")
    return names


def _label_name(value: object) -> str:
    name = matching(LABEL_NAME, "a label's name", "start with a letter, and use no spaces")(value)
    if name.lower() in BUILT_IN_KEYS:
        raise Wrong("criteria use this name for a fact of the node; rename the label")
    return name


def _labels(value: object) -> dict[str, str]:
    labels = mapping(value)
    clashes = [
        f"labels named {name} differ only in letter case; keep one"
        for name, count in Counter(str(name).lower() for name in labels).items()
        if count > 1
    ]
    parts = (
        (f"label {name}", reader, item)
        for name in labels
        for reader, item in ((_label_name, name), (line, labels[name]))
    )
    flat = each(parts, clashes)
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _hours(value: object) -> str:
    parse_hours(hours := text(value))
    return hours


def _backup_interval(value: object) -> float:
    if (seconds := parse_duration(str(value))) < 60:
        raise Wrong(f"{value} is too often; give 1m or more")
    return seconds


VARIABLES: dict[str, Reader] = {
    "muster_cluster": plain_name,
    "muster_network": network,
    "muster_interface": interface,
    "muster_uplink": interface,
    "muster_gateway": address,
    "muster_discover": flag,
    "muster_dhcp": one_of(("server", "proxy"), "a way to answer DHCP"),
    "muster_root_keys": _root_keys,
    "muster_users": _users,
    "muster_admins": list_of(matching(r"[^\s:,/]+", "a user's name", "list each admin separately")),
    "muster_time_zone": _time_zone,
    "muster_settings": _settings,
    "muster_shared": list_of(path),
    "muster_head_packages": list_of(
        matching(r"[^-\n].*", "a Python package", "give NAME==VERSION or ./FOLDER")
    ),
    "muster_head_items": read_items,
    "muster_backup_to": path,
    "muster_restore_from": path,
    "muster_head_to_image": text,
    "muster_backup_every": _backup_interval,
    "muster_backup_keep": whole(1, 10_000),
    "muster_manual_address": address,
    "muster_manual_port": whole(1024, 65535),
    "muster_time_servers": list_of(host),
    "muster_smoke_jobs": text,
    "muster_smoke_timeout": lambda value: parse_duration(str(value)),
    "muster_register_timeout": lambda value: parse_duration(str(value)),
    "muster_install_time": lambda value: parse_duration(str(value)),
    "muster_fresh": flag,
    "muster_force": flag,
    "muster_wipe_disk": list_of(plain_name),
    "muster_wipe_state": list_of(plain_name),
    "muster_address": address,
    "muster_image": matching(r"[\w][\w.:@-]{0,127}", "an image's name or id", "see `muster image list`"),
    "muster_boot": one_of(("adopted", "disk", "diskless"), "a way to boot"),
    "muster_mac": machines.mac,
    "muster_disk": machines.disk,
    "muster_persistent": machines.persistent,
    "muster_scratch": machines.scratch,
    "muster_kernel_options": machines.kernel_options,
    "muster_trial_time": machines.trial_time,
    "muster_bmc": bmc,
    "muster_mounts": machines.mounts,
    "muster_node_roles": list_of(matching(r"\w[\w.-]*", "a role's name", "name a folder in roles/")),
    "muster_slots": whole(1, 100_000),
    "muster_memory": lambda value: parse_size(str(value)),
    "muster_gpus": _gpus,
    "muster_labels": _labels,
    "muster_comment": line,
    "muster_hours": _hours,
    "muster_nanny_port": whole(0, 65535),
    "muster_node_settings": _node_settings,
    **ROLLOUT,
}

# These describe the cluster, not a host, so hosts that set them must agree.
CLUSTER_WIDE = (
    "muster_cluster",
    "muster_network",
    "muster_time_zone",
    "muster_gateway",
    "muster_dhcp",
    "muster_root_keys",
)


class Reading:
    """Reads variables, and a value that many hosts share only once: 500 nodes may each have 200 users."""

    def __init__(self) -> None:
        self._done: dict[tuple[str, int], tuple[object, Any]] = {}

    def __call__(self, name: str, value: object) -> Any:
        if (key := (name, id(value))) not in self._done:
            self._done[key] = value, VARIABLES[name](value)
        return self._done[key][1]
