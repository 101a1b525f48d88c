"""What the boot service's two ports share: the settings, the ledger, and knowing who asks."""

import logging
from pathlib import Path

from aiohttp import web
from msgspec import Struct

from controlplane.boot.ledger import Ledger
from controlplane.model.enrolment import CA
from controlplane.model.errors import Forbidden
from controlplane.model.imaging import Imaging
from controlplane.model.machines import Cluster, Machine
from controlplane.model.site import HEAD_SOCKET

log = logging.getLogger(__name__)


class BootSettings(Struct, frozen=True, kw_only=True):
    host: str
    proxy_dhcp: bool = False  # another server gives firmware its address
    state: Path = Path("/var/lib/muster")
    head_socket: Path = Path(HEAD_SOCKET)


class Office:
    def __init__(self, settings: BootSettings) -> None:
        self.settings = settings
        self.authority = settings.state / CA
        self.ledger = Ledger(settings.state / "boot/ledger.db")

    def note(self, name: str, phase: str, detail: str = "") -> None:
        log.info("%s: %s", name, f"{phase} ({detail!r})" if detail else phase)
        self.ledger.note(name, phase, detail)

    def root_of(self, request: web.Request) -> Imaging:
        """The imaged node whose root is asking: no other user can bind a privileged port at its address."""
        address, port = request.get_extra_info("peername", ("", 0))
        if port >= 1024:
            raise Forbidden("only root can speak for a machine, from a port below 1024")
        cluster = self.ledger.get(Cluster)
        for name, known in cluster.addresses.items() if cluster else ():
            if (
                known == address
                and (node := self.ledger.get(Imaging, name))
                and is_served(node.machine, cluster)
            ):
                return node
        raise Forbidden(
            f"{address} is not the address of an imaged node; correct the inventory, and run site.yml"
        )


def is_served(machine: Machine, cluster: Cluster | None) -> bool:
    return bool(cluster and machine.boot != "adopted" and machine.name != cluster.head)
