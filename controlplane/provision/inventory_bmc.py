"""The reader of muster_bmc."""

from collections.abc import Mapping
from typing import Any

from controlplane.provision.inventory_readers import (
    Reader,
    Wrong,
    faults,
    host,
    line,
    matching,
    one_of,
    text,
    whole,
)


def _fingerprint(value: object) -> str:
    return matching("[0-9a-f]{64}", "a SHA-256", "")(text(value).replace(":", "").lower())


_NEEDED = ("protocol", "address", "user", "password")
_BMC: dict[str, tuple[Reader, str]] = {
    "protocol": (one_of(("ipmi", "redfish"), "a protocol"), "write ipmi or redfish"),
    "address": (host, "give the BMC's name or address, with no scheme or path"),
    "port": (whole(1, 65535), "give a whole number from 1 to 65535"),
    "user": (matching(r"[^\x00-\x1f:]{1,64}", "a user", ""), "give the BMC's user, in quotes"),
    "password": (line, "give one line of text, from Ansible Vault"),
    "fingerprint": (_fingerprint, "give the SHA-256 of the BMC's certificate, in hexadecimal"),
    "firmware": (one_of(("uefi", "bios"), "a firmware"), "write uefi or bios"),
    "system": (matching(r"\w[\w.-]*", "an id", ""), "give the Redfish system's id, in quotes"),
}


def bmc(value: object) -> dict[str, Any]:
    """No fault repeats any part of the value: a slip of the pen can put the password anywhere in it."""
    if not isinstance(value, Mapping):
        raise Wrong(f"it is not a mapping; give it the keys {', '.join(_BMC)}")
    found = [f"it has an unknown key; use only {', '.join(_BMC)}"] if value.keys() - _BMC.keys() else []
    for key, (reader, remedy) in _BMC.items():
        if key not in value and key in _NEEDED:
            found.append(f"it has no {key}; add one")
        elif key in value and faults(reader, value[key]):
            found.append(f"its {key} will not do; {remedy}")
    if found:
        raise Wrong(*found)
    read = {key: reader(value[key]) for key, (reader, _) in _BMC.items() if key in value}
    return read | {"password": "".join(value["password"]).strip("\r\n")}  # spaces may be part of it
