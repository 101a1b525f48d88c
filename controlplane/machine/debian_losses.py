"""What would keep a head that has Debian from working on an image, found before anything is changed."""

import json
import os
import pwd
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from controlplane.machine.changes import output_of, read
from controlplane.machine.configure import STATE
from controlplane.machine.debian_disk import DEBIANS_KEY, HOME, probe
from controlplane.model.errors import MusterError
from controlplane.model.machines import Description

NEEDED_AT_BOOT = (str(STATE), "/root/.ssh")
NOT_NEEDED = ("/", "/boot", "/boot/efi", "/efi", "/tmp", "/proc", "/sys", "/dev/shm", "/dev/pts")
PEOPLE = range(1000, 60000)


def check(description: Description, network_files: Collection[str]) -> None:
    interfaces = json.loads(output_of("ip", "-json", "address"))
    routes = json.loads(output_of("ip", "-json", "route", "show", "default"))
    found = [
        *boot_faults(),
        *mount_faults(description, read(Path("/etc/fstab"))),
        *login_faults(description),
        *network_faults(description, network_files, interfaces, routes, read(Path("/etc/resolv.conf"))),
    ]
    if found:
        lead = "the head cannot move onto an image yet. Mend these, or leave its muster_boot at adopted:"
        raise MusterError("\n- ".join([lead, *found]))


def boot_faults() -> Iterator[str]:
    if not shutil.which("update-grub"):
        yield "it does not start through Debian's GRUB, which is what chooses an image"
    elif layers := probe("abstraction").split():
        yield f"/ is on {layers[0]}, where GRUB cannot mark a trial as used; it needs a plain partition"
    elif (kind := probe("fs")) != "ext2":  # GRUB's name for ext4 too
        yield f"/ is {kind}, and an image starts only from ext4"
    if HOME.exists() and not (HOME / "kept").exists():
        yield f"{HOME} is where the images go, and holds something else; move that away"


def mount_faults(description: Description, fstab: str) -> Iterator[str]:
    """An image has an fstab of its own, and takes the persistent paths from the root file system."""
    declared = {mount.path for mount in description.machine.mounts}
    for fields in (line.split() for line in fstab.splitlines() if not line.lstrip().startswith("#")):
        if len(fields) < 4 or not fields[1].startswith("/") or "noauto" in fields[3].split(","):
            continue
        source, path, kind = fields[0], os.path.normpath(fields[1]), fields[2]
        if path in NOT_NEEDED:
            continue
        if needed := [kept for kept in NEEDED_AT_BOOT if _nested(path, kept)]:
            yield f"{path} is a file system of its own, and {needed[0]} must be on /; move it there"
        elif path not in declared:
            entry = f"{{path: {path}, source: {json.dumps(source)}, type: {kind}}}"
            yield f"an image would not mount {path}; add {entry} to the head's muster_mounts"


def login_faults(description: Description) -> Iterator[str]:
    if os.environ.get("SUDO_USER", "root") != "root":
        yield "an image has no sudo; let Ansible log in to the head as root"
    if not read(Path("/root/.ssh/authorized_keys")).strip() and not description.cluster.root_keys:
        yield "no SSH key opens root; set muster_root_keys"
    if not DEBIANS_KEY.exists():
        yield f"the image would use the host key {DEBIANS_KEY}, which is missing; run `ssh-keygen -A`"
    local = {line.partition(":")[0] for line in read(Path("/etc/passwd")).splitlines()}
    listed = {user.name for user in description.users}
    for user in pwd.getpwall():
        if user.pw_uid in PEOPLE and user.pw_name in local - listed:
            entry = f"{{name: {user.pw_name}, uid: {user.pw_uid}}}"
            yield f"an image would lack an account; add {entry} to muster_users"


def network_faults(
    description: Description,
    files: Collection[str],
    interfaces: list[dict[str, Any]],
    routes: list[dict[str, Any]],
    resolver: str,
) -> Iterator[str]:
    """An image gives the cluster's interface its address, and asks DHCP on the others."""
    if "nameserver" in resolver and "/etc/resolv.conf" not in files:
        yield "an image would know no name server; add the file /etc/resolv.conf to muster_head_items"
    if any(path.startswith("/etc/systemd/network/") for path in files):
        return
    remedy = "add a file under /etc/systemd/network/ to muster_head_items"
    for interface in interfaces:
        name, addresses = (
            interface["ifname"],
            [each for each in interface["addr_info"] if each["scope"] == "global"],
        )
        if any(each["local"] == description.address for each in addresses):
            if interface.get("address") != description.machine.mac:
                yield f"the cluster's interface {name} has the MAC {interface.get('address')}; set muster_mac"
            gateways = {route.get("gateway") for route in routes if route.get("dev") == name}
            for gateway in gateways - {None, description.cluster.gateway}:
                yield f"an image would lack the route by {gateway}; set muster_gateway, or {remedy}"
        for each in addresses:
            if each["local"] != description.address and not each.get("dynamic"):
                yield f"an image would not give {name} the address {each['local']}; {remedy}"


def _nested(one: str, other: str) -> bool:
    return Path(one).is_relative_to(other) or Path(other).is_relative_to(one)
