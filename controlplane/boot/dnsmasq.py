"""dnsmasq's settings: DHCP and TFTP for the imaged nodes alone, and names for every machine."""

from collections.abc import Iterable
from ipaddress import ip_address, ip_network

from controlplane.boot.office import is_served
from controlplane.model.machines import Cluster, Machine

# iPXE's builds, by DHCP's number for each kind of firmware. x86-64 UEFI goes by two.
LOADERS = {0: "undionly.kpxe", 7: "snponly.efi", 9: "snponly.efi"}
KINDS = ("disk", "diskless")


def configuration(
    cluster: Cluster, machines: Iterable[Machine], interface: str, proxy: bool, uplink: bool
) -> str:
    nodes = [machine for machine in machines if is_served(machine, cluster)]
    # Behind a router, dnsmasq on a public address would look up names for the whole internet.
    forwards = uplink or (cluster.gateway and ip_address(cluster.gateway).is_private)
    lines = [
        "# Made by site.yml from the inventory.",
        *(f"interface={interface}", "except-interface=lo", "bind-interfaces"),
        "",
        "# Names come from /etc/hosts. Others are looked up only where the nodes have a way out.",
        *(("domain-needed", "bogus-priv") if forwards else ("no-resolv",)),
        "",
        "# A machine that is not listed gets no answer. `muster discover` finds it in the log.",
        *("dhcp-ignore=tag:!known", "log-dhcp", "leasefile-ro"),
        "",
        "# Firmware gets iPXE, and iPXE gets a script.",
        *("enable-tftp", "dhcp-no-override", "dhcp-userclass=set:ipxe,iPXE"),
        *(_beside_a_server(cluster, nodes) if proxy else _as_the_server(cluster, nodes)),
    ]
    return "\n".join(lines) + "\n"


def _as_the_server(cluster: Cluster, nodes: list[Machine]) -> list[str]:
    network = ip_network(str(cluster.network))
    return [
        f"dhcp-range={network.network_address},static,{network.netmask},1h",
        "dhcp-option=option:router" + (f",{cluster.gateway}" if cluster.gateway else ""),
        *(f"dhcp-match=set:arch{arch},option:client-arch,{arch}" for arch in LOADERS),
        *(f"dhcp-boot=tag:!ipxe,tag:arch{arch},{loader}" for arch, loader in LOADERS.items()),
        *(f"dhcp-boot=tag:ipxe,tag:{kind},{kind}.ipxe" for kind in KINDS),
        # Firmware and iPXE give different client ids, and must get the same address.
        *(f"dhcp-host={node.mac},id:*,set:{node.boot},{cluster.addresses[node.name]}" for node in nodes),
    ]


def _beside_a_server(cluster: Cluster, nodes: list[Machine]) -> list[str]:
    network = ip_network(str(cluster.network))
    return [
        f"dhcp-range={network.network_address},proxy,{network.netmask}",
        *(f"pxe-service=tag:!ipxe,{arch},Muster,{loader}" for arch, loader in LOADERS.items()),
        *(f"pxe-service=tag:ipxe,tag:{kind},{arch},Muster,{kind}.ipxe" for kind in KINDS for arch in LOADERS),
        *(f"dhcp-host={node.mac},set:{node.boot}" for node in nodes),
    ]
