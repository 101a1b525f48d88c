"""A machine that is a systemd-nspawn container. A folder is its disk, and container.sh its boot loader."""

import shutil
from pathlib import Path

from controlplane.lab import cgroups, network
from controlplane.lab.access import admit
from controlplane.lab.commands import run
from controlplane.lab.layout import SHARED, Container
from controlplane.provision.bundle import BUNDLE
from controlplane.provision.image_store import find_image, folder_of

MUSTER_DISK = BUNDLE / "roles/muster_bootable/files/muster-disk"


def start(machine: Container) -> None:
    machine.folder.mkdir(exist_ok=True)
    if not machine.disk.exists():
        _install(machine)
    if machine.imaged and not (machine.disk / "muster/grubenv").exists():
        run("sh", MUSTER_DISK, "format", machine.disk, machine.image, folder_of(find_image(machine.image)))
    network.plug(machine)
    command: list[str | Path] = [
        *("sh", Path(__file__).with_name("container.sh")),
        *(MUSTER_DISK, cgroups.mount_point(), cgroups.folder(machine.name)),
        f"--machine={machine.name}",
        f"--network-namespace-path={machine.namespace}",
        f"--bind={SHARED}:/shared",
    ]
    cgroups.start(machine.name, command, machine.console)


def cut(machine: Container) -> None:
    """The cable goes first, so that no peer hears a connection close."""
    network.unplug(machine)
    cgroups.kill(machine.name)
    network.remove_namespace(machine.namespace)


def _install(machine: Container) -> None:
    """What the machine has on its disk when it is racked: a way in, and Debian if it is to be adopted."""
    draft = machine.disk.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    if machine.imaged:
        draft.mkdir(mode=0o700)
        (draft / "var/lib/muster/identity/ssh").mkdir(mode=0o700, parents=True)
        admit(machine, draft, "var/lib/muster/identity/ssh")
    else:
        run("unsquashfs", "-quiet", "-dest", draft, folder_of(find_image(machine.image)) / "root.squashfs")
        admit(machine, draft, "etc/ssh")
    draft.rename(machine.disk)
