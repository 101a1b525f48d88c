"""Switching one lab machine on and off. A machine is a systemd-nspawn container in a cgroup of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil

from controlplane.lab import network
from controlplane.lab.access import HOST_KEY, hang_up, ssh_command
from controlplane.lab.commands import wait_until
from controlplane.lab.layout import SHARED, Machine
from controlplane.model.errors import MusterError
from controlplane.model.images import ROOT
from controlplane.provision.image_store import store

PERSISTENT = ("var/lib/muster", "home", "root/.ssh")
BOOT_SECONDS = 120

# This runs in a mount namespace of its own, so its mounts end with the machine, however that ends.
BOOT = """
cgroups=$1 cgroup=$2 image=$3
shift 3
echo $$ >"$cgroup/cgroup.procs"
mount --bind "$cgroups" /sys/fs/cgroup  # version 2 alone, as on a real node, even if this machine has both
mount -t tmpfs tmpfs /run
mount -t squashfs -o loop,ro "$image" image
mount -t overlay -o lowerdir=image,upperdir=changes,workdir=work overlay root
exec systemd-nspawn --directory=root --boot --keep-unit --register=no --settings=no --console=read-only \
    --link-journal=no --resolv-conf=off --timezone=off "$@"
"""


def is_on(machine: Machine) -> bool:
    events = _cgroup(machine) / "cgroup.events"
    return events.exists() and "populated 1" in events.read_text()


def power_on(machine: Machine) -> None:
    """Start a machine that is off. It finds its root as it left it."""
    power_off(machine)  # clears what an interrupted start left
    disk = machine.folder / "disk"
    for folder in (
        *(disk / part for part in ("image", "changes", "work", "root")),
        *(machine.volume / path for path in PERSISTENT),
    ):
        folder.mkdir(parents=True, exist_ok=True)
    (disk / "changes/etc/muster").mkdir(parents=True, exist_ok=True)
    (disk / "changes/etc/muster/image").write_text(
        f"{machine.image}\n"
    )  # an image cannot hold its own digest
    network.plug(machine)
    _cgroup(machine).mkdir(parents=True)
    for parent in (_cgroups(), _cgroup(machine).parent):  # hand down the controllers that this machine has
        wanted = {"cpu", "cpuset", "memory", "pids"} & set(
            (parent / "cgroup.controllers").read_text().split()
        )
        (parent / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in wanted))

    options = [
        f"--machine={machine.name}",
        f"--network-namespace-path={machine.namespace}",
        f"--bind={SHARED}:/shared",
        *(f"--bind={machine.volume / path}:/{path}" for path in (*PERSISTENT, HOST_KEY)),
    ]
    arguments: list[str | Path] = [_cgroups(), _cgroup(machine), store() / machine.image / ROOT, *options]
    with _console(machine).open("w") as console:
        subprocess.run(
            ["setsid", "--fork", "unshare", "--mount", "sh", "-ec", BOOT, "boot", *arguments],
            cwd=disk,
            env={"PATH": os.environ["PATH"], "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=console,
            check=True,
        )
    wait_until(lambda: is_on(machine) or _console(machine).stat().st_size > 0, f"{machine.name} to start")


def wait_for_boot(machine: Machine) -> None:
    def booted() -> bool:
        if not is_on(machine):
            last_words = "\n".join(_console(machine).read_text(errors="replace").splitlines()[-10:])
            raise MusterError(f"{machine.name} did not boot:\n{last_words}")
        ask = [*ssh_command(machine.name), "systemctl is-system-running --wait"]
        state = subprocess.run(ask, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout.strip()
        return state in ("running", "degraded")

    wait_until(booted, f"{machine.name} to answer SSH; see {_console(machine)}", BOOT_SECONDS)


def power_off(machine: Machine) -> None:
    """A power cut. The cable goes first, so that no peer hears a connection close."""
    hang_up(machine)
    network.unplug(machine)
    _remove_cgroup(_cgroup(machine))
    network.remove_namespace(machine.namespace)


def power_off_all() -> None:
    _remove_cgroup(_cgroups() / "muster-lab")


def discard_root(machine: Machine) -> None:
    """Of a machine that is off. It will boot its pristine image, with only the state volume kept."""
    if (disk := machine.folder / "disk").exists():
        shutil.rmtree(disk)


def _console(machine: Machine) -> Path:
    return machine.folder / "console.log"


def _cgroups() -> Path:
    for mount in psutil.disk_partitions(all=True):
        if mount.fstype == "cgroup2":
            return Path(mount.mountpoint)
    raise MusterError("the lab needs cgroup v2, and this machine has it mounted nowhere")


def _cgroup(machine: Machine) -> Path:
    return _cgroups() / "muster-lab" / machine.name


def _remove_cgroup(cgroup: Path) -> None:
    if not cgroup.exists():
        return

    def emptied() -> bool:
        (cgroup / "cgroup.kill").write_text("1")
        return "populated 0" in (cgroup / "cgroup.events").read_text()

    wait_until(emptied, f"the processes in {cgroup} to end")
    for folder, _, _ in os.walk(cgroup, topdown=False):
        Path(folder).rmdir()
