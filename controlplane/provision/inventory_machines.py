"""Readers of the variables that say how a machine boots, and what it mounts."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from controlplane.model.units import parse_duration, parse_size
from controlplane.provision.inventory_readers import (
    Reader,
    Wrong,
    flag,
    list_of,
    matching,
    record,
    text,
)

_MAC_SPELLINGS = r"X{1,2}(:X{1,2}){5}|X{2}(-X{2}){5}|X{2}( X{2}){5}|X{4}([.:-]X{4}){2}|X{6}[:-]?X{6}"
# Neither these nor a folder that holds one can be replaced, by a mount or by what a disk keeps.
_SYSTEM = ("/etc/muster", "/opt/muster", "/root/.ssh", "/usr/bin", "/usr/lib", "/usr/sbin", "/var/lib/dpkg")
_SYSTEM_TREES = ("/bin", "/boot", "/dev", "/lib", "/lib64", "/muster", "/proc", "/run", "/sbin", "/sys")
_STATE = "/var/lib/muster"


def mac(value: object) -> str:
    if isinstance(value, int | float):
        raise Wrong('the MAC was read as a number; quote it, as in "52:54:00:12:34:56"')
    typed = text(value).lower()
    if not re.fullmatch(_MAC_SPELLINGS.replace("X", "[0-9a-f]"), typed):
        raise Wrong(f'{typed!r} is not a MAC; write six bytes, as in "52:54:00:12:34:56"')
    octets = bytes.fromhex("".join(group.zfill(2) for group in re.split("[-:. ]", typed)))
    if octets[0] & 1 or not any(octets):
        raise Wrong(f"{typed} is not the MAC of one interface; copy it from `ip link` on that machine")
    return octets.hex(":")


def disk(value: object) -> dict[str, Any]:
    label = matching(r"[^\x00-\x1f]+", "a disk's id", "copy it from `lsblk -o NAME,SERIAL,WWN`")
    choices = "write {serial: ...} or {wwn: ...}, or {only: true} for a machine with one disk"
    if not isinstance(value, Mapping):
        raise Wrong(f"a device's name can change from boot to boot; {choices}")
    given = record({"serial": label, "wwn": label, "only": flag}, value)
    chosen = {key: item for key, item in given.items() if item}
    if len(chosen) != 1:
        raise Wrong(f"it must pick the disk in exactly one way; {choices}")
    return chosen


def _own_folder(value: object) -> str:
    read = matching(r"(/+[A-Za-z0-9_.+@-]*)+", "a plain absolute path", "start it with /, and use no spaces")
    folder = PurePosixPath("/" + read(value).lstrip("/"))
    if ".." in folder.parts:
        raise Wrong(f"{folder} has .. in it; write the path in full")
    if any(PurePosixPath(kept).is_relative_to(folder) for kept in (*_SYSTEM, _STATE)) or any(
        map(folder.is_relative_to, _SYSTEM_TREES)
    ):
        raise Wrong(f"{folder} is the system's or Muster's own; name a folder of your own, such as /data")
    return str(folder)


def persistent(value: object) -> list[str]:
    return sorted(set(list_of(_own_folder)(value)))


def _mount_options(value: object) -> str:
    typed = ",".join(list_of(text)(value)) if isinstance(value, list) else text(value)
    # The value is not shown, since the mistake may be a password.
    if not re.fullmatch(r"[\w.,:=/@+-]*", typed, re.ASCII):
        raise Wrong("they have a space or a special character; write them as in fstab: vers=4.2,nosuid")
    if re.search(r"(^|,)(pass(word)?2?|secret)=", typed, re.IGNORECASE):
        raise Wrong("every user could read this secret; name a file that one of muster_node_roles delivers")
    return typed


_MOUNT: dict[str, Reader] = {
    "path": _own_folder,
    "source": matching(r"[\w/\[][\w.,:/@=#+\[\]-]*", "a file system", "write it as in fstab: n0:/home"),
    "type": matching(r"[a-z][\w.-]*", "a type of file system", "write it as in fstab, or bind"),
    "options": _mount_options,
}


def _mount(value: object) -> dict[str, str]:
    mount = {"type": "nfs"} | record(_MOUNT, value, needed=("path", "source"))
    if mount["type"] in ("nfs", "nfs4") and ":/" not in mount["source"]:
        raise Wrong(f"{mount['source']} names no NFS server; write SERVER:/PATH, or give another type")
    if mount["type"] == "bind" and not mount["source"].startswith("/"):
        raise Wrong(f"{mount['source']} is not a folder to bind; start it with /")
    if PurePosixPath(mount["path"]).is_relative_to(_STATE):
        raise Wrong(f"{_STATE} is each machine's own; mount it elsewhere")
    return mount


def mounts(value: object) -> list[dict[str, str]]:
    found = list_of(_mount)(value)
    if twice := [path for path, count in Counter(mount["path"] for mount in found).items() if count > 1]:
        raise Wrong(*(f"{path} is listed twice; list it once" for path in twice))
    return sorted(found, key=lambda mount: mount["path"])


def scratch(value: object) -> int:
    if (size := parse_size(str(value))) < 128 * 2**20:
        raise Wrong(f"{value} leaves no room for logs and tasks; give at least 128M")
    return size


def trial_time(value: object) -> float:
    if (seconds := parse_duration(str(value))) < 1:
        raise Wrong(f"no trial can pass within {value}; allow for a boot and a smoke job, as in 30m")
    if seconds > 18 * 3600:
        raise Wrong(f"no watchdog counts as far as {value}; give at most 18h")
    return seconds


def kernel_options(value: object) -> str:
    """They pass through iPXE's and GRUB's scripts, so no character that means something there is allowed."""
    option = matching(r"[A-Za-z0-9_][A-Za-z0-9_.,:=/@+-]*", "a kernel option", "use no quotes, $, ; or #")
    typed = " ".join(list_of(text)(value)) if isinstance(value, list) else text(value)
    options = list_of(option)(typed.split())
    if taken := [word for word in options if re.match(r"muster\.|(root|init|initrd|panic)=", word)]:
        raise Wrong(*(f"{word} is for Muster to set; remove it" for word in taken))
    if len(" ".join(options)) > 512:
        raise Wrong("they are too long for the boot loader; use up to 512 characters")
    return " ".join(options)
