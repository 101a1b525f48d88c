"""Inventories, and what a head might report of them."""

import hashlib

from msgspec.structs import replace

from controlplane.manual.site import Site
from controlplane.manual.state import Seen, Smoke, State
from controlplane.model.images import Image
from controlplane.provision.image_build import recipe_of
from controlplane.provision.image_definition import read_definition

ITEMS = [
    {"package": "nfs-kernel-server", "why": "It serves /home to the nodes"},
    {"file": "/etc/exports", "content": "/home *(rw)\n", "mode": "644", "why": "Who may mount it"},
    {"service": "nfs-server", "why": "It serves /home to the nodes"},
]


def image(name, day, items=(), **packages):
    definition = read_definition(name)
    return Image(
        id=hashlib.sha256(f"{name}{day}".encode()).hexdigest(),
        name=name,
        parent=None,
        recipe=recipe_of(replace(definition, packages=[*definition.packages, *items])),
        muster="",
        release="trixie",
        machine="x86_64",
        built_at=1.8e9 + day * 86400,
        bootstrapped_at=1.8e9,
        size=466 * 2**20,
        boot_files={},
        packages={"bash": "5.2.37-2", **packages},
        python_packages={"msgspec": "0.19.0"},
        reasons={},
    )


OLD, NEW = image("compute", 1, gromacs="2025.2-1"), image("compute", 2, gromacs="2025.3-1", htop="3.4.1-5")
HEAD = image("head", 0, ["nfs-kernel-server"])


def inventory(count, **everywhere):
    """Hosts and groups: an imaged head, and that many imaged nodes in racks of 40."""
    common = {"muster_cluster": "cairo", "muster_network": "192.0.0.0/20", "muster_interface": "eth1"}
    common |= {"muster_users": [{"name": "ada", "uid": 2001, "admin": True}], **everywhere}
    common |= {"muster_boot": "disk", "muster_disk": {"only": True}}
    hosts = {
        f"n{number}": common
        | {"ansible_host": f"192.0.{2 + number // 200}.{number % 200 + 1}"}
        | {"muster_mac": f"52:54:00:00:{number // 256:02x}:{number % 256:02x}"}
        | ({"muster_labels": {"rack": f"r{(number + 39) // 40}"}, "muster_slots": 8} if number else {})
        for number in range(count + 1)
    }
    hosts["n0"] |= {"muster_head_items": ITEMS, "muster_backup_to": "/mnt/back ups", "muster_uplink": "eth0"}
    return hosts, {"head": ["n0"], "compute": list(hosts)[1:], "canary": list(hosts)[2:4]}


def state_of(site: Site, **running):
    """All nodes are on the new image, but for those named. None has never been heard from."""
    images = dict.fromkeys(site.groups["compute"], NEW) | {"n0": HEAD} | running
    hardware = {"cpu": "AMD EPYC 7313 16-Core Processor", "cpus": 32, "memory": 2**37, "slots": 8}
    return State(
        cluster=site.name,
        head="n0",
        machines={
            name: Seen(image=booted.id, previous=OLD.id if booted is NEW else None, **hardware)
            for name, booted in images.items()
            if booted
        },
        images=[NEW, OLD, HEAD],
        smoke={NEW.id: Smoke(True, NEW.built_at, ("water.yml passed on n2 at 41 ns/day.",))},
    )
