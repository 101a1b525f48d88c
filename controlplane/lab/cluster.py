"""The whole lab, up and down."""

import os
import shutil
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from controlplane.lab import bmc, cgroups, network, power, qemu
from controlplane.lab.access import hang_up, write_access
from controlplane.lab.inventory import USUAL_IMAGE, write_inventory
from controlplane.lab.layout import (
    INVENTORY,
    LAB,
    SHARED,
    VMS,
    Container,
    Machine,
    Vm,
    find_machine,
    machines,
    remember,
)
from controlplane.model.errors import BadInput, MusterError, suggest
from controlplane.provision.files import locked
from controlplane.provision.host import require_root, require_tools
from controlplane.provision.image_build import build_image
from controlplane.provision.image_definition import read_definition

LOCK = Path("/run/lock/muster-lab")
NODES = 4
VM_PARTS = {
    Path("/usr/bin/qemu-system-x86_64"): "qemu-system-x86",
    qemu.UEFI_CODE: "ovmf",
    Path("/usr/bin/ipmi_sim"): "openipmi",
    Path("/usr/bin/openssl"): "openssl",
    Path("/sbin/mkfs.ext4"): "e2fsprogs",
}

Say = Callable[[str], None]


def is_up() -> bool:
    return INVENTORY.exists() and network.has_switch()


def up(nodes: int | None, vms: Collection[str], images: Mapping[str, str], say: Say) -> list[Machine]:
    """Start the containers that are off, and rack the VMs. `images` gives some an unusual definition."""
    require_root("the lab")
    require_tools(
        ip="iproute2", nc="netcat-openbsd", ssh="openssh-client", systemd_nspawn="systemd-container"
    )
    os.umask(0o022)
    with locked(LOCK):
        plan = _plan(nodes, vms, images, say)
        containers = [machine for machine in plan if isinstance(machine, Container)]
        _change_images(containers, say)
        LAB.mkdir(exist_ok=True)
        (LAB / "machines").mkdir(mode=0o700, exist_ok=True)  # their users' ids mean other people here
        SHARED.mkdir(exist_ok=True)
        SHARED.chmod(0o1777)
        remember(plan)
        network.make_switch()
        public_key = write_access(plan)
        if off := [machine for machine in containers if not power.is_on(machine)]:
            say(f"Starting {', '.join(machine.name for machine in off)}")
        for container in off:
            power.power_on(container)
        for vm in (machine for machine in plan if isinstance(machine, Vm)):
            qemu.assemble(vm)
            network.plug_vm(vm)
            bmc.start(vm)
        write_inventory(plan, public_key)
        for container in containers:
            power.wait_for_boot(container)
    return plan


def wipe(name: str) -> None:
    require_root("the lab")
    with locked(LOCK):
        power.wipe(find_machine(name))


def down() -> None:
    """Remove all of the lab but its images. This goes by what it finds, so any half-made lab will do."""
    require_root("the lab")
    with locked(LOCK):
        INVENTORY.unlink(missing_ok=True)
        hang_up()
        cgroups.kill()
        for namespace in LAB.glob("*.net"):
            network.remove_namespace(namespace)
        if LAB.exists():
            shutil.rmtree(LAB)


def _plan(nodes: int | None, vms: Collection[str], images: Mapping[str, str], say: Say) -> list[Machine]:
    known = {machine.name: machine for machine in machines()}
    present = sum(isinstance(machine, Container) for machine in known.values()) - 1
    if nodes is None:
        nodes = present if known else NODES
    if nodes < present:
        raise BadInput(f"the lab has {present} nodes and can only grow; run `muster lab down` first")
    for name in vms:
        if name not in VMS:
            raise BadInput(f"the lab has no VM {name!r}; {suggest(name, VMS)}")
    names = [*(f"n{number}" for number in range(nodes + 1)), *(vm for vm in VMS if vm in {*vms, *known})]
    if len(names) == 1:
        raise BadInput("a cluster needs a node besides its head; give --nodes 1 or more, or --vm")
    for name in images:
        if name not in names:
            raise BadInput(f"the lab has no machine {name!r}; {suggest(name, names)}")
    missing = [package for file, package in VM_PARTS.items() if not file.exists()]
    if missing and VMS.keys() & names:
        raise MusterError(f"VMs need more packages; run: apt-get install {' '.join(missing)}")
    # A machine keeps the image that it has, unless it is named.
    wanted = {name: "head" if name == "n0" else USUAL_IMAGE for name in names if name not in known}
    definitions = {name: read_definition(image) for name, image in (wanted | dict(images)).items()}
    build = cache(lambda image: build_image(read_definition(image), say).id)
    for name, definition in definitions.items():
        imaged = definition.lineage()[0].name == "base"
        if name not in VMS:
            image = build(definition.name)
            known[name] = Container(name=name, definition=definition.name, image=image, imaged=imaged)
        elif imaged:
            known[name] = replace(VMS[name], definition=definition.name)
        else:
            raise BadInput(
                f"the image {definition.name} has no kernel; give {name} one that descends from base"
            )
    return [known[name] for name in names]


def _change_images(containers: Collection[Container], say: Say) -> None:
    known = {machine.name: machine for machine in machines() if isinstance(machine, Container)}
    changed = [new for new in containers if known.get(new.name, new) != new and new.disk.exists()]
    for new in changed:
        if not (new.imaged and known[new.name].imaged):
            raise BadInput(
                f"that would replace all that {new.name} has; run `muster lab wipe {new.name}` first"
            )
    for new in changed:
        say(f"Switching {new.name} off, to boot it on {new.definition}")
        power.power_off(new)
        power.discard_root(new)
