"""What runs on the head, and where it listens."""

from collections.abc import Iterator
from typing import NamedTuple

from controlplane.manual.site import Site
from controlplane.model.machines import BOOT_PORT, ENROL_PORT, MANUAL_ADDRESS, MANUAL_PORT


class Service(NamedTuple):
    unit: str
    purpose: str
    ports: tuple[tuple[str, str], ...] = ()  # each with what it is for


def manual_place(site: Site) -> tuple[str, int]:
    return site.value("muster_manual_address", MANUAL_ADDRESS), site.value("muster_manual_port", MANUAL_PORT)


def services(site: Site) -> Iterator[Service]:
    plan, settings = site.plan, site.settings
    ports = [(f"{settings.port}/tcp", "Nannies, by mutual TLS"), (settings.socket, "Users' commands")]
    if settings.yacs_port:
        ports.append((f"{settings.yacs_port}/tcp", "YACS clients"))
    if settings.metrics_port:
        ports.append((f"{settings.metrics_port}/tcp", "Metrics, for Prometheus"))
    yield Service("muster-head", "The queue, the roster and the scheduler", tuple(ports))
    yield Service(
        "muster-boot",
        "Boot scripts, images and certificates for the nodes",
        (
            (f"{BOOT_PORT}/tcp", "Boot scripts and images, by HTTP"),
            (f"{ENROL_PORT}/tcp", "Enrolment, by TLS"),
        ),
    )
    if plan["imaged"] or plan["uplink"]:
        ports = [("53/udp, 53/tcp", "DNS"), ("67/udp", "DHCP, for known MACs"), ("69/udp", "TFTP, for iPXE")]
        if plan["dhcp"] == "proxy":
            ports[1] = ("67/udp, 4011/udp", "Proxy DHCP, beside the network's own server")
        yield Service("muster-dnsmasq", "Network boot and names", tuple(ports))
    if plan["imaged"]:
        yield Service("muster-catch-up", "After a rollout, re-images the nodes that were off")
    if plan["uplink"]:
        yield Service("muster-uplink", "Lets the nodes reach other networks")
    if plan["head"] in plan["nanny_settings"]:
        yield Service("muster-nanny", "Runs tasks on the head itself")
    if site.value("muster_backup_to"):
        yield Service("muster-backup.timer", "Takes the backups")
    yield Service("muster-renew.timer", "Renews the head's certificates")
    address, port = manual_place(site)
    yield Service("muster-manual", "Serves this manual", ((f"{port}/tcp", f"HTTP, on {address}"),))
    if plan["slurm_nodes"]:
        yield Service("slurmctld", "Slurm's controller", (("6817/tcp", "Slurm's nodes"),))
        yield Service("munge", "Signs Slurm's messages")
    yield Service("chrony", "Keeps the cluster's time", (("123/udp", "NTP, for the nodes"),))
    yield Service("ssh", "Logins", (("22/tcp", "Users, admins and Ansible"),))
