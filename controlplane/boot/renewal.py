"""What each machine's daily timer does: renew what is due, and restart whatever uses it."""

import subprocess
from pathlib import Path

import msgspec

from controlplane.boot.issuing import keep_head
from controlplane.machine import enrol, identity
from controlplane.model.errors import MusterError
from controlplane.model.machines import Description


def renew(state: Path) -> list[str]:
    """Returns the services that have a new certificate to read."""
    try:
        description = msgspec.json.decode((state / "machine.json").read_bytes(), type=Description)
    except FileNotFoundError:
        raise MusterError("this machine is not part of a cluster yet; run site.yml") from None
    name, before, services = description.machine.name, identity.read(state), []
    if before.certificate:  # a head has this one only if it takes jobs too
        enrol.renew(state, description.head_address)
    if name == description.cluster.head and keep_head(state, name, description.address):
        services += ["muster-head", "muster-boot"]
    after = identity.read(state)
    if after.certificate != before.certificate:
        services.append("muster-nanny")
    if after.ssh_certificate != before.ssh_certificate:
        services.append("ssh")
    return services


def reread(services: list[str]) -> None:
    """Restarting a daemon costs no work, and sshd keeps its sessions."""
    for service in services:
        subprocess.run(["systemctl", "try-reload-or-restart", service], check=False)
