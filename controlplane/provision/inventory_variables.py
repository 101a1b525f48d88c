"""Every `muster_` variable that an inventory may set, with the function that reads it.

A reader takes the value as Ansible gives it and returns it in its one plain form, or raises `Wrong`.
Ansible's values are subclasses of the built-in types, and INI may give text where YAML gives a number.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_interface
from typing import Any
from zoneinfo import ZoneInfo

from controlplane.model.errors import BadInput, suggest
from controlplane.model.nodes import LABEL_NAME
from controlplane.model.settings import HeadSettings, NannySettings, parse_settings
from controlplane.model.units import parse_duration, parse_size
from controlplane.roster.criteria import BUILT_IN_KEYS
from controlplane.roster.hours import parse_hours

Reader = Callable[[Any], Any]

BOOT_MODES = ("adopted", "disk", "diskless")
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_MAC_SPELLINGS = r"X{1,2}(:X{1,2}){5}|X{2}(-X{2}){5}|X{2}( X{2}){5}|X{4}([.:-]X{4}){2}|X{6}[:-]?X{6}"
_SSH_KEY = r"(.* )?(ssh|ecdsa|sk)-[\w@.-]+ AAAA[A-Za-z0-9+/]+=*( .*)?"


class Wrong(Exception):
    """Its arguments are all the faults of one value, each written as `cause; remedy`."""


def faults(reader: Reader, value: object) -> list[str]:
    try:
        reader(value)
    except (Wrong, BadInput) as error:
        return list(error.args)
    return []


def _each(items: Iterable[tuple[str, Reader, object]], more: Iterable[str] = ()) -> list[Any]:
    """Read the parts of a value, going on past the first fault."""
    values, found = [], list(more)
    for place, reader, value in items:
        try:
            values.append(reader(value))
        except (Wrong, BadInput) as error:
            found += [f"{place}: {fault}" if place else fault for fault in error.args]
    if found:
        raise Wrong(*found)
    return values


def text(value: object) -> str:
    if value is None:
        raise Wrong("it has no value; give it one, or remove it")
    if isinstance(value, Mapping | list | tuple):
        raise Wrong("it was read as a list or a mapping; write one value, in quotes")
    if not isinstance(value, str):
        kind = (
            "a boolean"
            if isinstance(value, bool)
            else "a number"
            if isinstance(value, int | float)
            else "a date"
        )
        raise Wrong(f"it was read as {kind} ({value}); quote it")
    return "".join(value).strip()


def _matching(pattern: str, what: str, remedy: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not re.fullmatch(pattern, typed := text(value)):
            raise Wrong(f"{typed[:80]!r} is not {what}; {remedy}")
        return typed

    return read


def _whole(low: int, high: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if not re.fullmatch("[0-9]{1,10}", typed := str(value).strip()) or not low <= int(typed) <= high:
            raise Wrong(f"{typed[:80]!r} will not do; give a whole number from {low} to {high}")
        return int(typed)

    return read


def _flag(value: object) -> bool:
    if (typed := str(value).lower()) not in _TRUE + _FALSE:
        raise Wrong(f"{typed[:80]!r} is not a boolean; write true or false")
    return typed in _TRUE


def _list_of(reader: Reader) -> Callable[[object], list[Any]]:
    def read(value: object) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise Wrong("it is not a list; write it as [first, second]")
        return _each(("", reader, item) for item in value)

    return read


def _mapping(value: object) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise Wrong("it is not a mapping; write it as {key: value}")
    return value


def _record(readers: Mapping[str, Reader], value: object, needed: Iterable[str] = ()) -> dict[str, Any]:
    given = _mapping(value)
    strays = [f"there is no key {key}; {suggest(str(key), readers)}" for key in given if key not in readers]
    missing = [f"it has no {key}; add one" for key in needed if key not in given]
    keys = [key for key in readers if key in given]
    return dict(
        zip(keys, _each(((key, readers[key], given[key]) for key in keys), strays + missing), strict=True)
    )


_name = _matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", "a plain name", "use letters, digits, '.', '-' and '_'")
_account = _matching(
    r"[A-Za-z_][A-Za-z0-9_.-]{0,31}", "an account name", "use up to 32 letters, digits, '.', '-' and '_'"
)
_path = _matching(r"/[^\x00\n]*", "an absolute path", "start it with /")
_line = _matching(r"[^\x00-\x1f]{0,1024}", "one short line", "use up to 1024 characters, with no line break")
_USER: dict[str, Reader] = {
    "name": _account,
    "uid": _whole(1, 2**32 - 2),
    "admin": _flag,
    "groups": _list_of(_account),
    "shell": _path,
    "ssh_keys": _list_of(_matching(_SSH_KEY, "an SSH public key", "paste the one line of a .pub file")),
}


def _users(value: object) -> list[dict[str, Any]]:
    users = _list_of(lambda user: user)(value)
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
    read = partial(_record, _USER, needed=("name", "uid"))
    return _each(((place, read, user) for place, user in zip(places, users, strict=True)), repeated)


def _network(value: object) -> IPv4Network | IPv6Network:
    typed = text(value)
    try:
        address = ip_interface(typed)
    except ValueError:
        raise Wrong(f"{typed!r} is not a network; write it as in 192.0.2.0/24") from None
    if "/" not in typed:
        raise Wrong(f"{typed} has no prefix length; write it as in 192.0.2.0/24")
    if address.ip != address.network.network_address:
        raise Wrong(f"{typed} is an address within a network; did you mean {address.network}?")
    return address.network


def _address(value: object) -> str:
    try:
        return str(ip_address(text(value)))
    except ValueError:
        raise Wrong(f"{text(value)!r} is not an address; write it as in 192.0.2.11") from None


def _time_zone(value: object) -> str:
    try:
        return ZoneInfo(text(value)).key
    except (LookupError, OSError, ValueError):
        raise Wrong(f"{text(value)!r} is not a time zone; give a name such as Europe/Berlin") from None


def plain(value: Any) -> Any:
    """Without Ansible's subclasses, which msgspec does not take for the built-in types."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str):
        return "".join(value)
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), value)


def _site_settings(value: object, ours: Iterable[str]) -> dict[str, Any]:
    settings = {str(key): item for key, item in plain(_mapping(value)).items()}
    if taken := [key for key in ours if key in settings]:
        raise Wrong(*(f"{key} is for site.yml to set; remove it" for key in taken))
    return settings


def _node_settings(value: object) -> dict[str, Any]:
    settings = _site_settings(value, ours=("head_host", "head_port", "host", "identity"))

    def read(setting: Any) -> None:
        parse_settings(NannySettings, {"head_host": "", **setting})

    _each(("", read, {key: item}) for key, item in settings.items())
    return settings


def _settings(value: object) -> dict[str, Any]:
    settings = _site_settings(value, ours=("host", "identity", "socket"))
    # One complaint at a time is all that `parse_settings` makes, so ask about each key as well.
    read = partial(parse_settings, HeadSettings)
    if whole := faults(read, settings):
        roomy = {"heartbeat": "1ms", "lease": "1000d"}
        singly = [fault for key, item in settings.items() for fault in faults(read, roomy | {key: item})]
        raise Wrong(*dict.fromkeys(whole + singly))
    return settings


def _boot(value: object) -> str:
    if (mode := text(value)) not in BOOT_MODES:
        raise Wrong(f"{mode!r} is not a way to boot; {suggest(mode, BOOT_MODES)}")
    return mode


def _mac(value: object) -> str:
    if isinstance(value, int | float):
        raise Wrong('the MAC was read as a number; quote it, as in "52:54:00:12:34:56"')
    typed = text(value).lower()
    if not re.fullmatch(_MAC_SPELLINGS.replace("X", "[0-9a-f]"), typed):
        raise Wrong(f'{typed!r} is not a MAC; write six bytes, as in "52:54:00:12:34:56"')
    octets = bytes.fromhex("".join(group.zfill(2) for group in re.split("[-:. ]", typed)))
    if octets[0] & 1 or not any(octets):
        raise Wrong(f"{typed} is not the MAC of one interface; copy it from `ip link` on that machine")
    return octets.hex(":")


def _disk(value: object) -> dict[str, Any]:
    label = _matching(r"[^\x00-\x1f]+", "a disk's id", "copy it from `lsblk -o NAME,SERIAL,WWN`")
    choices = "write {serial: ...} or {wwn: ...}, or {only: true} for a machine with one disk"
    if not isinstance(value, Mapping):
        raise Wrong(f"a device's name can change from boot to boot; {choices}")
    disk = _record({"serial": label, "wwn": label, "only": _flag}, value)
    chosen = {key: item for key, item in disk.items() if item}
    if len(chosen) != 1:
        raise Wrong(f"it must pick the disk in exactly one way; {choices}")
    return chosen


def _gpus(value: object) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. A count stands for the first so many."""
    if not isinstance(value, list | tuple):
        return [str(number) for number in range(_whole(0, 1024)(value))]
    gpu = _matching(r"[\w/-]+", "a GPU's index or UUID", "copy it from `nvidia-smi -L`")
    names = _list_of(gpu)([str(item) for item in value])
    if len(set(names)) < len(names):
        raise Wrong("a GPU is listed twice; list each once")
    return names


def _label_name(value: object) -> str:
    name = _matching(LABEL_NAME, "a label's name", "start with a letter, and use no spaces")(value)
    if name.lower() in BUILT_IN_KEYS:
        raise Wrong("criteria use this name for a fact of the node; rename the label")
    return name


def _labels(value: object) -> dict[str, str]:
    labels = _mapping(value)
    clashes = [
        f"labels named {name} differ only in letter case; keep one"
        for name, count in Counter(str(name).lower() for name in labels).items()
        if count > 1
    ]
    parts = (
        (f"label {name}", reader, item)
        for name in labels
        for reader, item in ((_label_name, name), (_line, labels[name]))
    )
    flat = _each(parts, clashes)
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _hours(value: object) -> str:
    parse_hours(hours := text(value))
    return hours


VARIABLES: dict[str, Reader] = {
    "muster_cluster": _name,
    "muster_network": _network,
    "muster_interface": _matching(r"[^\s/:]{1,15}", "an interface's name", "copy it from `ip link`"),
    "muster_users": _users,
    "muster_admins": _list_of(_matching(r"[^\s:,/]+", "a user's name", "list each admin separately")),
    "muster_time_zone": _time_zone,
    "muster_settings": _settings,
    "muster_shared": _list_of(_path),
    "muster_head_packages": _list_of(
        _matching(r"[^-\n].*", "a Python package", "give NAME==VERSION or ./FOLDER")
    ),
    "muster_time_servers": _list_of(_matching(r"[\w.:-]+", "a host", "give each server's name or address")),
    "muster_smoke_jobs": text,
    "muster_smoke_timeout": lambda value: parse_duration(str(value)),
    "muster_register_timeout": lambda value: parse_duration(str(value)),
    "muster_address": _address,
    "muster_image": _matching(r"[\w][\w.:@-]{0,127}", "an image's name or id", "see `muster image list`"),
    "muster_boot": _boot,
    "muster_mac": _mac,
    "muster_disk": _disk,
    "muster_slots": _whole(1, 100_000),
    "muster_memory": lambda value: parse_size(str(value)),
    "muster_gpus": _gpus,
    "muster_labels": _labels,
    "muster_comment": _line,
    "muster_hours": _hours,
    "muster_nanny_port": _whole(0, 65535),
    "muster_node_settings": _node_settings,
}

# These describe the cluster, not a host, so hosts that set them must agree.
CLUSTER_WIDE = ("muster_cluster", "muster_network", "muster_time_zone")
