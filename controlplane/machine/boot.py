"""What an imaged machine does at each boot, before sshd, logins and the nanny."""

import time
from pathlib import Path

import msgspec

from controlplane.machine.changes import Changes
from controlplane.machine.configure import STATE, STORED, apply, is_imaged
from controlplane.machine.network import connect, wait_for_link
from controlplane.machine.services import kept_services, run_service
from controlplane.model.errors import MusterError
from controlplane.model.machines import Description


def boot(changes: Changes) -> None:
    options = dict(word.partition("=")[::2] for word in Path("/proc/cmdline").read_text().split())
    if options.get("muster.mode") == "memory":
        description = _enrol(options["muster.head"], options["muster.ca"])
    elif STORED.exists():
        description = _refreshed(msgspec.json.decode(STORED.read_bytes(), type=Description), changes)
    else:
        changes.warnings.append("this machine has no description yet; site.yml gives it one")
        return
    apply(description, changes)
    for service in kept_services():
        try:
            run_service(service, changes)
        except MusterError as error:
            changes.warnings.append(str(error))


def _enrol(head_address: str, ca_digest: str) -> Description:
    """Never gives up, since whatever waits for this unit would start if it failed."""
    from controlplane.machine.enrol import enrol

    while True:
        try:
            return enrol(STATE, head_address, ca_digest)
        except MusterError as error:  # such as that the head still has this node's last connection
            print(f"muster: {error}; trying again", flush=True)
            time.sleep(5)


def _refreshed(stored: Description, changes: Changes) -> Description:
    """The head's newer word on this machine, if the head is there."""
    if stored.is_head or not is_imaged(stored):
        return stored
    from controlplane.machine.enrol import refresh

    try:
        connect(stored, changes)
        wait_for_link(stored.machine.mac)
    except (MusterError, OSError) as error:
        changes.warnings.append(str(error))
    return refresh(STATE, stored.head_address) or stored
