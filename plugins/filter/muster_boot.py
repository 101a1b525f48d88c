"""What the roles for booting and identity work out on the controller."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from controlplane.boot import dnsmasq, ipxe, issuing
from controlplane.model.enrolment import FILES, Identity
from controlplane.model.machines import Cluster, Machine
from controlplane.provision.inventory_readers import plain


def dnsmasq_files(plan: Mapping[str, Any]) -> dict[str, str]:
    cluster = msgspec.convert(plain(plan["cluster"]), Cluster)
    machines = msgspec.convert(plain(plan["machines"]), dict[str, Machine]).values()
    proxy, uplink = plan["dhcp"] == "proxy", bool(plan["uplink"])
    return {
        "/etc/muster/dnsmasq.conf": dnsmasq.configuration(
            cluster, machines, plan["interface"], proxy, uplink
        ),
        "/etc/muster/ipxe/disk.ipxe": ipxe.first_script(plan["head_address"], diskless=False),
        "/etc/muster/ipxe/diskless.ipxe": ipxe.first_script(plan["head_address"], diskless=True),
    }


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
        return {"muster_dnsmasq_files": dnsmasq_files, "muster_is_current_identity": is_current_identity}
