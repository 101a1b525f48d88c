"""The lab's plan: its machines, their addresses, and the one folder that holds all it has."""

from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from controlplane.model.errors import BadInput, MusterError, suggest

LAB = Path("/var/lib/muster-lab")
PLAN = LAB / "plan.json"
INVENTORY = LAB / "inventory.yml"
SHARED = LAB / "shared"  # /shared on every machine
SWITCH = LAB / "switch.net"  # the network namespace that holds the bridge

NETWORK = IPv4Network("10.213.0.0/24")
SWITCH_ADDRESS = NETWORK[254]
INTERFACE = "eth0"
MOST_NODES = 240


class Machine(Struct, frozen=True):
    number: int  # 0 is the head
    image: str  # an id

    @property
    def name(self) -> str:
        return f"n{self.number}"

    @property
    def address(self) -> IPv4Address:
        return NETWORK[10 + self.number]

    @property
    def mac(self) -> str:
        return f"52:54:00:d5:00:{self.number:02x}"

    @property
    def folder(self) -> Path:
        return LAB / "machines" / self.name

    @property
    def namespace(self) -> Path:
        return LAB / f"{self.name}.net"

    @property
    def volume(self) -> Path:
        """The paths that outlive the root, each under its own name."""
        return self.folder / "state"


class _Plan(Struct, kw_only=True):
    format: Literal[1] = 1
    machines: list[Machine]


def machines() -> list[Machine]:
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


def remember(machine: Machine) -> None:
    known = {known.number: known for known in machines()} | {machine.number: machine}
    draft = PLAN.with_suffix(".new")
    draft.write_bytes(msgspec.json.encode(_Plan(machines=[known[number] for number in sorted(known)])))
    draft.replace(PLAN)
