"""Unknown machines that asked to boot. dnsmasq's log is the only record of them."""

import json
import re
import subprocess
from collections.abc import Collection, Iterable, Iterator
from ipaddress import IPv4Address, IPv4Network, ip_address
from itertools import chain, count

from msgspec import Struct

from controlplane.model.errors import MusterError
from controlplane.model.machines import Cluster

LINES, MOST = 200_000, 1000
# Each line starts with the number of its exchange. Of what a packet holds, only digits are taken.
_VENDOR = re.compile(r"(\d+) vendor class: PXEClient:Arch:(\d{5})")
_IGNORED = re.compile(
    r"(\d+) (?:DHCPDISCOVER|PXE)\([^)]+\) ((?:[0-9a-f]{2}:){5}[0-9a-f]{2}) (?:proxy-)?ignored"
)
FIRMWARE = {0: "bios", 7: "uefi", 9: "uefi"}


class Stranger(Struct, kw_only=True):
    name: str = ""
    address: str | None = None  # none once the network is full
    mac: str
    firmware: str
    first_seen: float
    last_seen: float


def journal(since: float) -> list[tuple[float, str]]:
    command = ["journalctl", "--quiet", "--unit=muster-dnsmasq", f"--since=@{since:.0f}", f"--lines={LINES}"]
    done = subprocess.run([*command, "--output=json", "--output-fields=MESSAGE"], capture_output=True)
    if done.returncode:
        raise MusterError(f"the journal cannot be read: {done.stderr.decode(errors='replace').strip()}")
    entries = map(json.loads, done.stdout.splitlines())
    return sorted(
        ((int(entry["__REALTIME_TIMESTAMP"]) / 1e6, str(entry.get("MESSAGE"))) for entry in entries),
        key=lambda line: line[0],
    )


def strangers(
    log: Iterable[tuple[float, str]], cluster: Cluster, known_macs: Collection[str | None]
) -> list[Stranger]:
    """In the order in which they first asked, so that switching a rack on from the top numbers it."""
    found: dict[str, Stranger] = {}
    exchange, firmware = "", ""
    for at, line in log:
        if match := _VENDOR.match(line):
            exchange, firmware = match[1], FIRMWARE.get(int(match[2]), "unsupported")
        elif (match := _IGNORED.match(line)) and match[1] == exchange and (mac := match[2]) not in known_macs:
            found.setdefault(
                mac, Stranger(mac=mac, firmware=firmware, first_seen=at, last_seen=at)
            ).last_seen = at
    listed = list(found.values())[-MOST:]
    addresses = _free_addresses(cluster)
    for stranger, name in zip(listed, _free_names(cluster), strict=False):
        stranger.name, stranger.address = name, next(addresses, None)
    return listed


def _free_names(cluster: Cluster) -> Iterator[str]:
    """Going on from the highest number, in its style: node08 after node07."""
    numbered = [
        match
        for name in cluster.addresses
        if name != cluster.head and (match := re.fullmatch(r"(.*?)(\d+)", name))
    ]
    stem, digits = max(
        (match.groups() for match in numbered), key=lambda parts: int(parts[1]), default=("n", "0")
    )
    names = (f"{stem}{number:0{len(digits)}}" for number in count(int(digits) + 1))
    return (name for name in names if name not in cluster.addresses)


def _free_addresses(cluster: Cluster) -> Iterator[str]:
    """Going on from the highest node's, and then filling the gaps."""
    network = IPv4Network(str(cluster.network))
    taken = {*cluster.addresses.values(), cluster.gateway}
    nodes = {address for name, address in cluster.addresses.items() if name != cluster.head}
    highest = max(
        (host for host in map(ip_address, nodes) if host in network), key=int, default=network.network_address
    )
    first, last = int(network.network_address) + 1, int(network.broadcast_address)
    hosts = map(IPv4Address, chain(range(int(highest) + 1, last), range(first, int(highest))))
    return (str(host) for host in hosts if str(host) not in taken)
