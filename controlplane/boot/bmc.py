"""How to reach each node's BMC. The head keeps this in a file that only root can read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from controlplane.model.errors import MusterError
from controlplane.system.files import write_whole

BMCS = Path("/var/lib/muster/boot/bmcs.json")


class Bmc(Struct, frozen=True, kw_only=True, omit_defaults=True):
    protocol: Literal["ipmi", "redfish"]
    address: str
    port: int | None = None
    user: str
    password: str
    fingerprint: str | None = None  # the SHA-256 of a Redfish certificate that no known CA has signed
    firmware: Literal["uefi", "bios"] | None = None
    system: str | None = None  # where one Redfish service manages several

    def __repr__(self) -> str:
        return f"<{self.protocol} BMC at {self.address}>"


class Driver(Protocol):
    def is_on(self) -> bool: ...

    def switch(self, on: bool) -> None:
        """Off is a cut, whatever the system is doing. This may return before the change is complete."""

    def boot_from_network_once(self) -> None: ...


class _Stored(Struct, kw_only=True):
    format: Literal[1] = 1
    bmcs: dict[str, Bmc]


def stored_bmcs() -> dict[str, Bmc]:
    try:
        return msgspec.json.decode(BMCS.read_bytes(), type=_Stored).bmcs if BMCS.exists() else {}
    except msgspec.DecodeError:  # whose text could quote a password
        raise MusterError(f"{BMCS} on the head cannot be read; remove it, and run site.yml") from None


def store_bmcs(bmcs: Mapping[str, Bmc]) -> None:
    BMCS.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(BMCS, msgspec.json.encode(_Stored(bmcs=dict(bmcs))).decode(), 0o600)
