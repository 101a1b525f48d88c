"""What the inventory says a machine is to be. The head keeps it, so that a node can set itself up at boot."""

from typing import Any, Literal

from msgspec import Struct

BootMode = Literal["adopted", "disk", "diskless"]

BOOT_PORT = 7622  # plain HTTP, for firmware and for images, which are checked by digest
ENROL_PORT = 7623  # TLS
MANUAL_ADDRESS, MANUAL_PORT = "127.0.0.1", 7620  # unless the inventory says otherwise


class Account(Struct, frozen=True, omit_defaults=True):
    name: str
    uid: int
    groups: tuple[str, ...] = ()
    shell: str | None = None
    ssh_keys: tuple[str, ...] = ()


class Mount(Struct, frozen=True, omit_defaults=True):
    path: str
    source: str
    type: str = "nfs"
    options: str = ""


class DiskChoice(Struct, frozen=True, omit_defaults=True):
    """Exactly one is set."""

    serial: str | None = None
    wwn: str | None = None
    only: bool = False


class Cluster(Struct, frozen=True, kw_only=True):
    """What is the same for every machine."""

    name: str
    head: str
    addresses: dict[str, str]
    network: str | None = None
    gateway: str | None = None  # for imaged nodes; the head's address where it has an uplink
    users: tuple[Account, ...] = ()
    root_keys: tuple[str, ...] = ()  # who may log in to an imaged machine as root
    time_servers: tuple[str, ...] = ()


class Machine(Struct, frozen=True, kw_only=True):
    name: str
    boot: BootMode = "adopted"
    mac: str | None = None
    image: str | None = None  # as the inventory names it
    disk: DiskChoice | None = None
    scratch: int | None = None  # bytes of memory that a diskless node may fill with files
    persistent: tuple[str, ...] = ()  # beyond those that every disk node keeps
    kernel_options: str = ""
    trial_time: float = 1800.0  # a trial that is not committed by then is abandoned
    users: tuple[Account, ...] | None = None  # where they are not the cluster's
    mounts: tuple[Mount, ...] = ()
    nanny: dict[str, Any] | None = None  # its settings
    roles: tuple[str, ...] = ()  # the site's own, without which it takes no work


class Description(Struct, frozen=True, kw_only=True):
    """A machine stores its own as /var/lib/muster/machine.json."""

    format: Literal[1] = 1
    cluster: Cluster
    machine: Machine

    @property
    def address(self) -> str:
        return self.cluster.addresses[self.machine.name]

    @property
    def is_head(self) -> bool:
        return self.machine.name == self.cluster.head

    @property
    def users(self) -> tuple[Account, ...]:
        return self.cluster.users if self.machine.users is None else self.machine.users

    @property
    def head_address(self) -> str:
        return self.cluster.addresses[self.cluster.head]
