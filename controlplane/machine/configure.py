"""Makes this machine what its description says. site.yml and an imaged machine's boot both come here."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import msgspec

from controlplane.machine import disk
from controlplane.machine.accounts import make_accounts
from controlplane.machine.changes import Changes, replace
from controlplane.machine.completion import install_completion
from controlplane.machine.homes import make_homes
from controlplane.machine.mounts import mount_all
from controlplane.machine.network import connect
from controlplane.machine.services import Service, run_service
from controlplane.machine.upkeep import keep_up_identity
from controlplane.model.errors import MusterError
from controlplane.model.identity import CERTIFICATE
from controlplane.model.machines import Description

STATE = Path("/var/lib/muster")
STORED = STATE / "machine.json"
IMAGE = Path("/etc/muster/image")
NANNY_UNIT = Path(__file__).with_name("muster-nanny.service")
# The description's digest, and then a list for `sha256sum --check` of the files that were made from it.
APPLIED = Path("/run/muster-applied")


def apply(description: Description, changes: Changes) -> None:
    """A fault ends it, except at boot, where a machine with all the rest is better than none."""
    if not changes.rehearsal:
        APPLIED.unlink(missing_ok=True)
    whole = True
    for step in _STEPS:
        try:
            step(description, changes)
        except (MusterError, OSError) as error:
            if not changes.booting:
                raise MusterError(str(error)) from None
            changes.warnings.append(str(error))
            whole = False
    if whole and not changes.rehearsal:
        files = [path for path in map(Path, sorted(changes.files)) if path.exists()]
        sums = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path}\n" for path in files]
        replace(APPLIED, "".join([f"# {digest_of(description)}\n", *sums]), 0o600, durable=False)


def encode(description: Description) -> bytes:
    return msgspec.json.encode(description, order="sorted")


def digest_of(description: Description) -> str:
    return hashlib.sha256(encode(description)).hexdigest()


def is_imaged(description: Description) -> bool:
    """A head that is to boot an image may still be on a system of its own."""
    return description.machine.boot != "adopted" and IMAGE.exists()


def _accounts(description: Description, changes: Changes) -> None:
    make_accounts(description.users, changes)


def _record(description: Description, changes: Changes) -> None:
    changes.write(str(STORED), encode(description).decode(), mode=0o600, secret=True)


def _imaged_parts(description: Description, changes: Changes) -> None:
    if is_imaged(description):
        connect(description, changes)
        if disk.settle(description.machine, rehearse=changes.rehearsal):
            changes.made.append("set the kernel's options and the persistent paths")


def _names(description: Description, changes: Changes) -> None:
    lines = [f"{address} {name}" for name, address in sorted(description.cluster.addresses.items())]
    changes.write_block("/etc/hosts", "muster_names", lines)


def _time(description: Description, changes: Changes) -> None:
    cluster = description.cluster
    lines = [f"server {description.head_address} iburst prefer"]
    if description.is_head:
        lines = [
            *(f"server {server} iburst" for server in cluster.time_servers),
            f"bindaddress {description.address}",
            *(f"allow {address}" for address in sorted(cluster.addresses.values())),
            "local stratum 10",  # with no upstream in reach, the cluster still agrees with itself
        ]
    files = {"/etc/chrony/conf.d/muster.conf": "\n".join(lines)}
    run_service(Service("chrony", files, if_installed=True), changes)


def _mounts(description: Description, changes: Changes) -> None:
    mount_all(description.machine.mounts, changes)


def _homes(description: Description, changes: Changes) -> None:
    make_homes(description.users, description.machine.mounts, description.is_head, changes)


def _nanny(description: Description, changes: Changes) -> None:
    machine, certificate = description.machine, STATE / "identity/node" / CERTIFICATE
    if machine.nanny is None or not (certificate.exists() or changes.rehearsal):
        return
    needs = {"mounts": [mount.path for mount in machine.mounts], "awaits": machine.roles}
    settings = machine.nanny | {key: value for key, value in needs.items() if value}
    files = {
        "/etc/muster/nanny.json": msgspec.json.format(msgspec.json.encode(settings, order="sorted")).decode(),
        "/etc/systemd/system/muster-nanny.service": NANNY_UNIT.read_text(),
    }
    run_service(Service("muster-nanny", files, ("/opt/muster/installed.json", str(certificate))), changes)


# Accounts come first, so that a uid that is taken stops a run before anything has changed.
_STEPS: tuple[Callable[[Description, Changes], None], ...] = (
    _accounts,
    _record,
    _imaged_parts,
    _names,
    _time,
    _mounts,
    _homes,
    _nanny,
    keep_up_identity,
    install_completion,
)
