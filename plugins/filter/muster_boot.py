"""What the roles for booting and identity work out on the controller."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from controlplane.boot import issuing
from controlplane.model.enrolment import FILES, Identity


def is_current_identity(listing: str, ca: Mapping[str, Any], name: str, address: str, imaged: bool) -> bool:
    """`listing` has each line of a node's public files after the file's name, as grep prints them."""
    texts: dict[str, str] = defaultdict(str)
    for line in listing.splitlines():
        path, _, text = line.partition(":")
        texts[path] += f"{text}\n"
    held = Identity(**{field: texts[path] for field, path in FILES.items()})
    wanted = Identity(
        key=ca.get("latest_keys", {}).get(name, ""),
        authority=ca.get("authority", ""),
        known_hosts=ca.get("known_hosts", ""),
    )
    return issuing.is_current(held, wanted, name, address, imaged)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"muster_is_current_identity": is_current_identity}
