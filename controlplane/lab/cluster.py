"""The whole lab, up and down."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from controlplane.lab import network, power
from controlplane.lab.access import hang_up, write_access
from controlplane.lab.layout import INVENTORY, LAB, SHARED, Machine, machines, remember
from controlplane.model.errors import BadInput, suggest
from controlplane.provision.files import locked
from controlplane.provision.host import require_root, require_tools
from controlplane.provision.image_build import build_image
from controlplane.provision.image_definition import read_definition

LOCK = Path("/run/lock/muster-lab")
NODES = 4


def is_up() -> bool:
    return INVENTORY.exists() and network.has_switch()


def up(nodes: int | None, images: Mapping[str, str], say: Callable[[str], None]) -> list[Machine]:
    """Start the machines that are off. `images` gives some of them a definition other than the usual."""
    require_root("the lab")
    require_tools(
        ip="iproute2", nc="netcat-openbsd", ssh="openssh-client", systemd_nspawn="systemd-container"
    )
    os.umask(0o022)
    with locked(LOCK):
        plan = _plan(nodes, images, say)
        LAB.mkdir(exist_ok=True)
        (LAB / "machines").mkdir(mode=0o700, exist_ok=True)  # their users' ids mean other people here
        SHARED.mkdir(exist_ok=True)
        SHARED.chmod(0o1777)
        for machine in plan:
            remember(machine)
        network.make_switch()
        write_access(plan)
        if off := [machine for machine in plan if not power.is_on(machine)]:
            say(f"Starting {', '.join(machine.name for machine in off)}")
        for machine in off:
            power.power_on(machine)
        for machine in plan:
            power.wait_for_boot(machine)
    return plan


def down() -> None:
    """Remove all of the lab but its images. This goes by what it finds, so any half-made lab will do."""
    require_root("the lab")
    with locked(LOCK):
        INVENTORY.unlink(missing_ok=True)
        hang_up()
        power.power_off_all()
        for namespace in LAB.glob("*.net"):
            network.remove_namespace(namespace)
        if LAB.exists():
            shutil.rmtree(LAB)


def _plan(nodes: int | None, images: Mapping[str, str], say: Callable[[str], None]) -> list[Machine]:
    known = machines()
    if nodes is None:
        nodes = len(known) - 1 if len(known) > 1 else NODES
    if nodes < len(known) - 1:
        raise BadInput(f"the lab has {len(known) - 1} nodes and can only grow; run `muster lab down` first")
    names = [f"n{number}" for number in range(nodes + 1)]
    for name in images:
        if name not in names:
            raise BadInput(f"the lab has no machine {name!r}; {suggest(name, names)}")
    # A machine keeps the image that it has, unless it is named.
    wanted = {name: "head" if name == "n0" else "compute" for name in names[len(known) :]} | dict(images)
    definitions = [read_definition(name) for name in dict.fromkeys(wanted.values())]
    built = {definition.name: build_image(definition, say).id for definition in definitions}
    plan = [
        Machine(number, built[wanted[name]]) if name in wanted else known[number]
        for number, name in enumerate(names)
    ]
    for before, after in zip(known, plan, strict=False):
        if before != after:
            say(f"Switching {before.name} off, to boot it on {wanted[before.name]}")
            power.power_off(before)
            power.discard_root(before)
    return plan
