"""Switching one lab machine on and off, by hand."""

import shutil
import subprocess

from controlplane.lab import cgroups, container, qemu
from controlplane.lab.access import hang_up, ssh_command
from controlplane.lab.commands import wait_until
from controlplane.lab.layout import Container, Machine
from controlplane.model.errors import MusterError

BOOT_SECONDS = 120
EMULATED_BOOT_SECONDS = 900


def is_on(machine: Machine) -> bool:
    return cgroups.is_running(machine.name)


def power_on(machine: Machine) -> None:
    """Start a machine that is off. It finds its disk as it left it."""
    power_off(machine)  # clears what an interrupted start left
    if isinstance(machine, Container):
        container.start(machine)
    else:
        qemu.start(machine)


def power_off(machine: Machine) -> None:
    """A power cut."""
    hang_up(machine)
    if isinstance(machine, Container):
        container.cut(machine)
    else:
        cgroups.kill(machine.name)


def wait_for_boot(machine: Machine) -> None:
    def booted() -> bool:
        if not is_on(machine):
            last_words = "\n".join(machine.console.read_text(errors="replace").splitlines()[-10:])
            raise MusterError(f"{machine.name} did not boot:\n{last_words}")
        ask = [*ssh_command(machine.name), "systemctl is-system-running --wait"]
        state = subprocess.run(ask, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout.strip()
        return state in ("running", "degraded")

    seconds = BOOT_SECONDS if isinstance(machine, Container) else EMULATED_BOOT_SECONDS
    wait_until(booted, f"{machine.name} to answer SSH; see {machine.console}", seconds)


def discard_root(machine: Container) -> None:
    """Of an imaged container that is off. It will boot its pristine image, and keep its persistent paths."""
    if (images := machine.disk / "muster").exists():
        (images / "grubenv").unlink(missing_ok=True)
        shutil.rmtree(images)


def wipe(machine: Machine) -> None:
    """Switch the machine off, and put a new one in its place."""
    power_off(machine)
    if isinstance(machine, Container):
        if machine.folder.exists():
            shutil.rmtree(machine.folder)
    else:
        qemu.wipe(machine)
