"""What each machine's daily timer does: renew the certificates that are due."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from controlplane.boot.issuing import keep_head
from controlplane.machine import enrol, identity
from controlplane.model.errors import MusterError
from controlplane.model.machines import Description


def renew(state: Path) -> Iterator[str]:
    """Yields each service that has a new certificate to read."""
    try:
        description = msgspec.json.decode((state / "machine.json").read_bytes(), type=Description)
    except FileNotFoundError:
        raise MusterError("this machine is not part of a cluster yet; run site.yml") from None
    name, before = description.machine.name, identity.read(state)
    if description.is_head and keep_head(state, name, description.address):
        yield from ("muster-head", "muster-boot")
    if before.certificate:  # a head has this one only if it takes jobs too
        enrol.renew(state, description.head_address)
    after = identity.read(state)
    if after.certificate != before.certificate:
        yield "muster-nanny"
    if after.ssh_certificate != before.ssh_certificate:
        yield "ssh"
