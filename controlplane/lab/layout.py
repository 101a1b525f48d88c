"""The lab's plan: its machines, their addresses, and the one folder that holds all it has."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from controlplane.model.errors import BadInput, MusterError, suggest

LAB = Path("/var/lib/muster-lab")
PLAN = LAB / "plan.json"
INVENTORY = LAB / "inventory.yml"
VAULT_PASSWORD = LAB / "vault-password"
SHARED = LAB / "shared"  # /shared on every container
SWITCH = LAB / "switch.net"  # the network namespace that holds the bridge

NETWORK = IPv4Network("10.213.0.0/24")
SWITCH_ADDRESS = NETWORK[254]
INTERFACE = "eth0"
MOST_NODES = 240


class _Machine(Struct, frozen=True, kw_only=True, tag=True):
    name: str
    definition: str  # its image's name

    @property
    def number(self) -> int:
        return int(self.name[1:])

    @property
    def folder(self) -> Path:
        return LAB / "machines" / self.name

    @property
    def console(self) -> Path:
        return self.folder / "console.log"


class Container(_Machine, frozen=True, kw_only=True):
    """n0 is the head."""

    image: str  # the id that it came installed with
    imaged: bool  # or else it has a system of its own, to be adopted

    @property
    def address(self) -> IPv4Address:
        return NETWORK[10 + self.number]

    @property
    def mac(self) -> str:
        return f"52:54:00:d5:00:{self.number:02x}"

    @property
    def namespace(self) -> Path:
        return LAB / f"{self.name}.net"

    @property
    def disk(self) -> Path:
        """The folder that stands for its file system."""
        return self.folder / "disk"


class Vm(_Machine, frozen=True, kw_only=True):
    firmware: Literal["uefi", "bios"]
    protocol: Literal["ipmi", "redfish"]
    has_disk: bool = True
    has_data_disk: bool = False

    @property
    def address(self) -> IPv4Address:
        return NETWORK[10 + MOST_NODES + self.number]

    @property
    def bmc_address(self) -> IPv4Address:
        return NETWORK[1 + self.number]

    @property
    def mac(self) -> str:
        return f"52:54:00:d5:01:{self.number:02x}"

    @property
    def serial(self) -> str:
        return f"LAB-{self.name.upper()}-SYSTEM"

    @property
    def disk(self) -> Path:
        return self.folder / "system.raw"

    @property
    def data_disk(self) -> Path:
        return self.folder / "data.raw"


Machine = Container | Vm

VMS = {
    vm.name: vm
    for vm in (
        Vm(name="v1", definition="compute", firmware="uefi", protocol="ipmi", has_data_disk=True),
        Vm(name="v2", definition="compute", firmware="bios", protocol="redfish"),
        Vm(name="v3", definition="compute", firmware="bios", protocol="ipmi", has_disk=False),
    )
}


class _Plan(Struct, kw_only=True):
    format: Literal[2] = 2
    machines: list[Machine]


def machines() -> list[Machine]:
    """The head, the other containers, and then the VMs."""
    if not PLAN.exists():
        return []
    try:
        return msgspec.json.decode(PLAN.read_bytes(), type=_Plan).machines
    except msgspec.DecodeError as error:
        raise MusterError(f"{PLAN}: {error}; run `muster lab down`, and start again") from None


def find_machine(name: str) -> Machine:
    known = {machine.name: machine for machine in machines()}
    if name not in known:
        raise BadInput(f"the lab has no machine {name!r}; {suggest(name, known)}")
    return known[name]


def remember(plan: Sequence[Machine]) -> None:
    draft = PLAN.with_suffix(".new")
    draft.write_bytes(msgspec.json.encode(_Plan(machines=list(plan))))
    draft.replace(PLAN)
